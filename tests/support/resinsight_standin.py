"""A stand-in for ResInsight: a process that takes its flags and serves rips's own gRPC stubs.

It copies the habits that matter to a client, as read from ResInsight's source: one call at a time, no
cancellation, reused addresses and ids, and OK in answer to many wrong requests.

A test steers it through the folder that STANDIN_FOLDER names. `calls` lists every call received. The first
line of `faults/CALL` (hang, crash, ignore or refuse) says what becomes of the next such call; a hung call
goes on when that file is removed. `faults/start` and `faults/version` act on the process as a whole.
"""

import argparse
import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import rips  # noqa: F401  (It puts the stubs on the path.)

# isort: split
import App_pb2
import App_pb2_grpc
import Case_pb2
import Case_pb2_grpc
import Commands_pb2
import Commands_pb2_grpc
import PdmObject_pb2
import PdmObject_pb2_grpc
import Project_pb2_grpc
import Properties_pb2
import Properties_pb2_grpc
import RiaVersionInfo
from Definitions_pb2 import Empty
from resinsight_model import Tree, draw, quoted, received

FOLDER = Path(os.environ["STANDIN_FOLDER"])
MAIN_THREAD = threading.Lock()
EXIT = threading.Event()
TREE = Tree()


class Refusal(Exception):
    code = grpc.StatusCode.FAILED_PRECONDITION


class NotFound(Refusal):
    code = grpc.StatusCode.NOT_FOUND


def fault(name):
    try:
        return (FOLDER / "faults" / name).read_text().strip()
    except FileNotFoundError:
        return None


def served(handler):
    def serve(self, request, context):
        name = request.WhichOneof("params") if handler.__name__ == "Execute" else handler.__name__
        with (FOLDER / "calls").open("a") as calls:
            calls.write(f"{os.getpid()} {name}\n")
        with MAIN_THREAD:
            while fault(name) == "hang":
                time.sleep(0.01)
            if fault(name) == "crash":
                os._exit(1)
            try:
                if fault(name) == "refuse":
                    raise Refusal("not now;;nor later")
                if fault(name) == "ignore":
                    return Commands_pb2.CommandReply(emptyResult=Empty()) if name != "Exit" else Empty()
                return handler(self, request)
            except Refusal as refusal:
                context.abort(refusal.code, f"Error: {refusal}")

    return serve


def found(node, error=NotFound):
    if node is None:
        raise error("not found")
    return node


def message(node):
    return PdmObject_pb2.PdmObject(class_keyword=node.keyword, address=node.address, parameters=node.parameters())


class App(App_pb2_grpc.AppServicer):
    @served
    def GetVersion(self, _):
        own = f"{RiaVersionInfo.RESINSIGHT_MAJOR_VERSION}.{RiaVersionInfo.RESINSIGHT_MINOR_VERSION}.7"
        major, minor, patch = map(int, (fault("version") or own).split("."))
        return App_pb2.Version(major_version=major, minor_version=minor, patch_version=patch)

    @served
    def Exit(self, _):
        EXIT.set()
        return Empty()


class Project(Project_pb2_grpc.ProjectServicer):
    @served
    def GetPdmObject(self, _):
        return message(TREE.root)


class Objects(PdmObject_pb2_grpc.PdmObjectServiceServicer):
    @served
    def GetDescendantPdmObjects(self, request):
        nodes = TREE.all(request.child_keyword) if found(TREE.find(request.object)) is TREE.root else []
        return PdmObject_pb2.PdmObjectArray(objects=map(message, nodes))

    @served
    def GetAncestorPdmObject(self, request):
        found(TREE.find(request.object))
        return message(found(TREE.root if request.parent_keyword == "Project" else None))

    @served
    def GetChildPdmObjects(self, request):
        view = found(TREE.find(request.object))
        colours = found(view.colours if request.child_field == "CellResult" else None)
        return PdmObject_pb2.PdmObjectArray(objects=[message(colours)])

    @served
    def UpdateExistingPdmObject(self, request):
        node = found(TREE.find(request))
        for key in node.fields.keys() & {"Name", "ResultType", "ResultVariable"}:
            node.fields[key] = received(request.parameters.get(key, ""))
        return Empty()

    @served
    def CallPdmObjectMethod(self, request):
        node, parameters = found(TREE.find(request.object)), request.params.parameters
        if node is TREE.root and request.method == "importSummaryCase":
            return message(found(TREE.add_summary(received(parameters["FileName"]))))
        output = found(node if node.is_a("SummaryCase") else None).output
        if request.method == "summaryVectorValues":
            kind, values = (
                "Float",
                [f"{v:.15e}" for v in output.vectors.get(received(parameters["Address"]), [])],
            )
        elif request.method == "availableAddresses":
            kind, values = "String", map(quoted, output.vectors)
        elif request.method == "availableTimeSteps":
            kind, values = "Time", map(str, output.seconds)
        else:
            raise NotFound(request.method)
        listed = f"[{', '.join(values)}]"
        return PdmObject_pb2.PdmObject(class_keyword=f"DataContainer{kind}", parameters={"values": listed})


class Cases(Case_pb2_grpc.CaseServicer):
    @served
    def GetTimeSteps(self, request):
        steps = found(TREE.by_id("Reservoir", request.id)).output.steps
        return Case_pb2.TimeStepDates(dates=[{"year": d.year, "month": d.month, "day": d.day} for d, _ in steps])


class Properties(Properties_pb2_grpc.PropertiesServicer):
    def of(self, request, step=0):
        output = found(TREE.by_id("Reservoir", request.case_request.id)).output
        return found(output.properties(Properties_pb2.PropertyType.Name(request.property_type), step) or None)

    @served
    def GetAvailableProperties(self, request):
        return Properties_pb2.AvailableProperties(property_names=list(self.of(request)))

    @served
    def GetActiveCellProperty(self, request):
        values = found(self.of(request, request.time_step).get(request.property_name)).tolist()
        return (Properties_pb2.PropertyChunk(values=values[at : at + 8192]) for at in range(0, len(values), 8192))


class Commands(Commands_pb2_grpc.CommandsServicer):
    def __init__(self, console):
        self.console, self.current_file = console, ""

    @served
    def Execute(self, request):
        name = found(request.WhichOneof("params"))
        return Commands_pb2.CommandReply(**(getattr(self, name)(getattr(request, name)) or {"emptyResult": {}}))

    def closeProject(self, _):
        TREE.nodes.clear()

    def openProject(self, request):
        TREE.nodes.clear()
        if not Path(request.path).is_file():
            raise Refusal("no such file")
        TREE.open(request.path)
        self.current_file = request.path

    def saveProject(self, request):
        self.current_file = request.filePath or self.current_file
        try:
            TREE.save(self.current_file)
            shutil.copyfile(self.current_file, f"{self.current_file}db")
        except OSError as error:
            raise Refusal(str(error)) from None

    def loadCase(self, request):
        path = Path(request.path)
        if path.suffix.upper() not in (".EGRID", ".GRID", ".GRDECL", ".ROFF") or not path.is_file():
            raise Refusal("unknown type of file")
        if not path.stat().st_size:
            raise Refusal("unable to load the case")
        case = TREE.add_case(request.path, path.stem, TREE.next_id("Reservoir"))
        if not request.gridOnly and path.with_suffix(".SMSPEC").exists() and not fault("summaries"):
            TREE.add_summary(str(path.with_suffix(".SMSPEC")))
        return {"loadCaseResult": {"id": case.fields["Id"]}}

    def createView(self, request):
        view = TREE.add_view(found(TREE.by_id("Reservoir", request.caseId), Refusal), TREE.next_id("View"))
        return {"createViewResult": {"viewId": view.fields["Id"]}}

    def setTimeStep(self, request):
        if request.timeStep >= len(found(TREE.by_id("Reservoir", request.caseId), Refusal).output.steps):
            raise Refusal("no such step")
        for view in self.views(request):
            view.fields["CurrentTimeStep"] = max(0, request.timeStep)

    def exportSnapshots(self, request):
        if self.console:
            raise Refusal("cannot export snapshots in console mode")
        for view in self.views(request):
            file = draw(view, Path(request.exportFolder), request.prefix, request.width, request.height)
            if fault("statistics_dialog"):
                file.with_name(f"{file.stem}_Statistics.png").write_bytes(b"another picture")

    def views(self, request):
        shown = [view for view in TREE.all("View") if view.case and view.case.fields["Id"] == request.caseId]
        return [view for view in shown if request.viewId in (-1, view.fields["Id"])]


def crash(*_):
    print("ResInsight crashed", flush=True)
    os._exit(1)


def main():
    with (FOLDER / "pids").open("a") as pids:
        pids.write(f"{os.getpid()}\n")
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--server", type=int, default=0)
    parser.add_argument("--portnumberfile", type=Path)
    parser.add_argument("--console", action="store_true")
    options, unknown = parser.parse_known_args()
    if unknown or fault("start") == "crash":
        sys.exit(f"Could not start with {sys.argv[1:]}")
    signal.signal(signal.SIGTERM, crash)
    signal.signal(signal.SIGINT, crash)

    server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.so_reuseport", 0)])
    App_pb2_grpc.add_AppServicer_to_server(App(), server)
    Project_pb2_grpc.add_ProjectServicer_to_server(Project(), server)
    PdmObject_pb2_grpc.add_PdmObjectServiceServicer_to_server(Objects(), server)
    Case_pb2_grpc.add_CaseServicer_to_server(Cases(), server)
    Properties_pb2_grpc.add_PropertiesServicer_to_server(Properties(), server)
    Commands_pb2_grpc.add_CommandsServicer_to_server(Commands(options.console), server)
    port = server.add_insecure_port(f"localhost:{options.server}")
    if options.portnumberfile and not options.portnumberfile.exists() and fault("start") != "no server":
        draft = Path(f"{options.portnumberfile}.tmp")
        draft.write_text(f"{fault('port') or port}\n")
        draft.rename(options.portnumberfile)
    print("Stand-in for ResInsight started", flush=True)
    server.start()
    while not EXIT.wait(0.2) and FOLDER.exists():
        pass
    server.stop(1).wait()


if __name__ == "__main__":
    main()
