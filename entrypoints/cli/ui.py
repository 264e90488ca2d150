"""`forebay ui`: the web page of your own jobs."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import click

from .. import logs, settings
from ..bootstrap.app import App


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: a free one]")
@click.option("--open", "open_browser", is_flag=True, help="Open the link in your browser too.")
def ui(port: int, open_browser: bool) -> None:
    """Show your jobs, results and approvals in a browser. It prints a link that signs in once."""
    from ..web.local import LocalPage

    logs.start()
    page = LocalPage(App.open(settings.load()), port)
    link = page.new_link()
    click.echo(f"Open this link. It signs in one browser, once:\n\n  {link}\n")
    if sys.stdin.isatty():
        click.echo("Enter prints a new link, and Ctrl-C stops the page. Jobs go on either way.")
        threading.Thread(target=_print_links, args=(page.new_link,), daemon=True).start()
    if open_browser:
        click.launch(link)
    with suppress(KeyboardInterrupt):
        page.serve()


def _print_links(new_link: Callable[[], str]) -> None:
    # Unbuffered, because Python aborts at its exit while another thread waits in a buffered read.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as terminal:
        for _ in terminal:
            click.echo(f"  {new_link()}")
