import io
from datetime import date, datetime, time

import pytest
import xlsxwriter

from forebay.adapters.system.csv_table import read_table
from forebay.domain.errors import Code, Failure

MIDNIGHT = datetime(2024, 3, 4)
LATER = datetime(2024, 3, 4, 0, 14, 59, 999000)
FORMATS = {datetime: "dd/mm/yy hh:mm", date: "mm/dd/yy", time: "h:mm"}


def workbook(first_cell=(0, 0), **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for row, cells in enumerate(rows, first_cell[0]):
                for column, cell in enumerate(cells, first_cell[1]):
                    if cell == "#N/A":
                        sheet.write_formula(row, column, "=NA()", None, cell)
                    else:
                        sheet.write(row, column, cell, book.add_format({"num_format": FORMATS.get(type(cell), "")}))
    return file.getvalue()


WIDE = [["Time", "A", "B"], [MIDNIGHT, 1.234, 5], [LATER, 2.5, 6]]
LONG = [["Value", "Tag", "Time"], [1.234, "A", MIDNIGHT], [5, "B", MIDNIGHT], [2.5, "A", LATER], [6, "B", LATER]]
SPLIT = [
    ["Date", "Time", "A\n(m)", "B"],
    [date(2024, 3, 4), time(0), 1.234, 5],
    [date(2024, 3, 4), time(0, 15), "2,5", 6],
]


@pytest.mark.parametrize("first_cell", [(0, 0), (3, 2)])
@pytest.mark.parametrize("rows", [WIDE, LONG, SPLIT])
def test_a_workbook_reads_as_its_table(read, rows, first_cell):
    readings = read(workbook(first_cell, Data=rows, Empty=[]))
    assert (readings.values.tolist(), readings.times_s.tolist()) == ([[1.234, 5], [2.5, 6]], [0, 900])
    assert readings.warnings == []


def test_an_error_is_a_gap_that_is_told(read):
    readings = read(workbook(Data=[*WIDE[:2], [LATER, "#N/A", 6]]))
    assert "1 cells of A (such as '#N/A')" in readings.warnings[0]


def test_a_workbooks_numbers_do_not_settle_what_its_text_means(read):
    with pytest.raises(Failure, match="Set decimal_mark"):
        read(workbook(Data=[*WIDE[:2], [LATER, "1,234", 6]]))


def test_one_workbook_may_hold_the_pressures_the_flows_and_the_tags(read):
    tags = [["tag", "id", "unit"], ["F1", "RA", "m3/h"]]
    book = workbook(Notes=[["Made on Monday"]], Pressures=WIDE, Flows=[["t", "F1"], [MIDNIGHT, 36]], Map=tags)
    readings = read(book, tags=book)
    assert readings.values[0] == pytest.approx([1.234, 5, 10])
    assert readings.warnings == ["pressures.csv: these sheets name no sensor, and are left out: Notes."]


def test_among_other_sheets_of_readings_the_user_chooses(read):
    book = workbook(Raw=WIDE, Checked=[["t", "A"], [MIDNIGHT, 7]])
    with pytest.raises(Failure, match=r"\['Raw', 'Checked'\]. Name those to read in sheets"):
        read(book)
    with pytest.raises(Failure, match="No workbook has a sheet 'Clean'"):
        read(book, sheets=("Clean",))
    with pytest.raises(Failure, match="A is in both"):
        read(book, sheets=("Raw", "Checked"))
    assert read(book, sheets=("Checked",)).values.tolist() == [[7]]


def test_valves_and_meters_may_come_in_a_workbook(tmp_path):
    meters = [["Meters"], ["Node", "Demand (LPS)"], [12, 1.234], ["007", 2]]
    (path := tmp_path / "meters.xlsx").write_bytes(workbook(Notes=[["node"]], Meters=meters))
    rows = read_table(path, ["node", "demand_lps"])
    assert [(row.line, row.text("node"), row.number("demand_lps")) for row in rows] == [(3, "12", 1.234), (4, "007", 2)]
    path.write_bytes(workbook(Old=meters, New=meters))
    with pytest.raises(Failure, match="needs one sheet"):
        read_table(path, ["node", "demand_lps"])


@pytest.mark.parametrize("content", [workbook(Data=WIDE)[:-200], b"\xd0\xcf\x11\xe0" + bytes(600)], ids=["cut", "junk"])
def test_a_damaged_workbook_is_refused(read, content):
    with pytest.raises(Failure, match="cannot be read as a workbook"):
        read(content)


def test_a_stray_cell_far_away_is_refused_before_it_fills_the_memory(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "t")
        sheet.write("Z1000000", "x")
    with pytest.raises(Failure, match="Delete stray cells") as refusal:
        read(file.getvalue())
    assert refusal.value.code is Code.TOO_LARGE
