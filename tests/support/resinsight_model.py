"""The stand-in's project tree, and the simulator output behind it. See `resinsight_standin.py`."""

import itertools
import re
import xml.etree.ElementTree as ET
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

FAMILIES = {
    "EclipseCase": ("Reservoir", "Case"),
    "EclipseView": ("View",),
    "ModeledWellPath": ("WellPath",),
    "FileSummaryCase": ("SummaryCase",),
}


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def received(text):
    """What the real server makes of a string parameter."""
    text = text.encode().decode("latin-1").replace("\\", "").removeprefix('"').partition('"')[0]
    return "" if text == "None" else text


class Node:
    def __init__(self, keyword, address, **fields):
        self.keyword, self.address, self.fields = keyword, address, fields
        self.case = self.colours = None

    def is_a(self, keyword):
        return keyword == self.keyword or keyword in FAMILIES.get(self.keyword, ())

    def parameters(self):
        shown = {
            k: quoted(v) if k in ("Name", "ShortName", "ResultVariable") else str(v) for k, v in self.fields.items()
        }
        if self.keyword == "EclipseView":
            shown["EclipseCase"] = f"RimReservoir:{self.case.address}" if self.case else ""
        return shown

    @cached_property
    def output(self):
        return Output(Path(self.fields.get("FilePath") or self.fields["SummaryHeaderFilename"]))


class Tree:
    def __init__(self):
        self.root = Node("Project", 0x5000_0000_0000)
        self.nodes = []

    def all(self, keyword):
        return [node for node in self.nodes if node.is_a(keyword)]

    def by_id(self, keyword, id):
        return next((node for node in self.all(keyword) if node.fields["Id"] == id), None)

    def find(self, message):
        nodes = (self.root, *self.nodes)
        return next((n for n in nodes if n.address == message.address and n.is_a(message.class_keyword)), None)

    def add(self, keyword, **fields):
        # As with freed memory, the lowest free address is used again.
        taken = {node.address for node in self.nodes}
        address = next(a for a in itertools.count(0x7F00_0000_0000, 0x40) if a not in taken)
        self.nodes.append(Node(keyword, address, **fields))
        return self.nodes[-1]

    def next_id(self, keyword, first=0):
        return max((node.fields["Id"] + 1 for node in self.all(keyword)), default=first)

    def add_case(self, path, name, id):
        return self.add("EclipseCase", Id=id, Name=name, FilePath=path, NameSetting="FULL_CASE_NAME")

    def add_view(self, case, id, step=0, type="DYNAMIC_NATIVE", variable="SOIL"):
        view = self.add("EclipseView", Id=id, CurrentTimeStep=step)
        view.case, view.colours = case, self.add("CellColors", ResultType=type, ResultVariable=variable)
        return view

    def add_summary(self, path):
        if any(node.fields["SummaryHeaderFilename"] == path for node in self.all("SummaryCase")):
            return None
        id = self.next_id("SummaryCase", 1)
        return self.add("FileSummaryCase", Id=id, ShortName=Path(path).stem, SummaryHeaderFilename=path)

    def save(self, path):
        root = ET.Element("ResInsightProject")
        for node in self.nodes:
            if node.keyword != "CellColors":
                fields = dict(node.fields)
                if node.colours:
                    fields |= node.colours.fields | {"CaseId": node.case.fields["Id"] if node.case else -1}
                element = ET.SubElement(root, node.keyword)
                for key, value in fields.items():
                    ET.SubElement(element, key).text = str(value)
        ET.ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)

    def open(self, path):
        try:
            root = ET.parse(path).getroot()
        except ET.ParseError:
            root = None
        if root is None or root.tag != "ResInsightProject":
            self.root = Node("Project", self.root.address + 0x1000)
            return
        for element in root.iter():
            text = element.findtext
            if element.tag == "EclipseCase":  # The second of each pair is the tag in older files.
                name = text("Name", text("CaseUserDescription"))
                self.add_case(text("FilePath", text("CaseFileName")), name, int(text("Id", text("CaseId"))))
            elif element.tag == "EclipseView":
                case = self.by_id("Reservoir", int(text("CaseId")))
                case = case if case and Path(case.fields["FilePath"]).exists() else None
                step = int(text("CurrentTimeStep"))
                self.add_view(case, int(text("Id")), step, text("ResultType"), text("ResultVariable"))
            elif element.tag == "ModeledWellPath":
                self.add("ModeledWellPath", Name=text("Name"))
            elif element.tag == "FileSummaryCase":
                self.add_summary(text("SummaryHeaderFilename"))


class Output:
    """A case's files, read with resfo."""

    def __init__(self, path):
        self.path = path

    def records(self, ending):
        import resfo

        file = self.path.with_suffix(ending)
        return [(key.strip(), values) for key, values in resfo.read(file)] if file.exists() else []

    @cached_property
    def shape(self):
        return tuple(dict(self.records(".EGRID"))["GRIDHEAD"][3:0:-1])

    @cached_property
    def static(self):
        return {key: values for key, values in self.records(".INIT") if key in ("PORO", "PERMX", "DEPTH")}

    @cached_property
    def steps(self):
        steps = []
        for key, values in self.records(".UNRST"):
            if key == "INTEHEAD":
                steps.append((datetime(values[66], values[65], values[64]), {}))
            elif key in ("PRESSURE", "SWAT", "SGAS", "RS"):
                steps[-1][1][key] = values
        for _, cells in steps:
            cells["SOIL"] = 1 - cells.get("SWAT", 0) - cells.get("SGAS", 0)
        return steps

    def properties(self, type, step=0):
        if type == "STATIC_NATIVE":
            return self.static if step == 0 else {}
        return self.steps[step][1] if type == "DYNAMIC_NATIVE" and 0 <= step < len(self.steps) else {}

    @cached_property
    def vectors(self):
        header = dict(self.records(".SMSPEC"))
        rows = [values for key, values in self.records(".UNSMRY") if key == "PARAMS"]
        vectors = {}
        for column, keyword in enumerate(header.get("KEYWORDS", ())):
            keyword, well = keyword.decode().strip(), header.get("WGNAMES", header.get("NAMES"))[column]
            name = f"{keyword}:{well.decode().strip()}" if keyword[0] in "WG" else keyword
            if keyword[0] != "B":
                vectors[name] = [float(row[column]) for row in rows]
        return vectors

    @cached_property
    def seconds(self):
        if not self.vectors:
            return []
        day, month, year = dict(self.records(".SMSPEC"))["STARTDAT"][:3]
        start = datetime(year, month, day) - datetime(1970, 1, 1)
        return [round((start + timedelta(days=days)).total_seconds()) for days in self.vectors["TIME"]]


def draw(view, folder, prefix, width, height):
    """The top layer, coloured by the view's property. The file is named as the real one would be."""
    import numpy as np
    from PIL import Image, ImageDraw, PngImagePlugin

    output, step, fields = view.case.output, view.fields["CurrentTimeStep"], view.colours.fields
    variable, static = fields["ResultVariable"], fields["ResultType"] == "STATIC_NATIVE"
    values = output.properties(fields["ResultType"], 0 if static else step).get(variable)
    size = (width, height) if min(width, height) > 0 else (640, 480)
    date = output.steps[step][0] if output.steps else datetime(1970, 1, 1)
    image, caption = Image.new("RGB", size, "grey"), f"{view.case.fields['Name']} {variable} step {step}"
    if values is not None and values.size == np.prod(output.shape):
        top = values.reshape(output.shape)[0]
        share = (top - top.min()) / (np.ptp(top) or 1)
        colours = np.stack([255 * share, np.full_like(share, 90), 255 * (1 - share)], axis=-1)
        image = Image.fromarray(colours.astype("uint8")).resize(size, Image.Resampling.NEAREST)
    ImageDraw.Draw(image).text((8, 8), f"Stand-in, not ResInsight: {caption}", fill="white")
    about = PngImagePlugin.PngInfo()
    about.add_text("Title", caption)
    middle = f"{view.case.fields['Name']}_3D View_{variable}_{step:02}_{date:%d_%b_%Y}"
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{prefix}{re.sub(r'[^A-Za-z0-9]+', '_', middle)}.png"
    image.save(file, pnginfo=about)
    return file
