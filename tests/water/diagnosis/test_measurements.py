import numpy as np
import pytest

from forebay.adapters.water.diagnosis.arguments import Measured
from forebay.adapters.water.diagnosis.measurements import read_measurements
from forebay.adapters.water.engine import Engine
from forebay.domain.errors import Failure


@pytest.fixture
def read(main, tmp_path):
    def read(pressures, flows=None, **options):
        for name, text in (("pressures", pressures), ("flows", flows)):
            if text:
                options[name] = tmp_path / f"{name}.csv"
                options[name].write_text(text, encoding="utf-8")
        with Engine(main, tmp_path) as engine:
            return read_measurements(Measured(network=main, **options), engine.network)

    return read


def rows(*stamps):
    return "time,A\n" + "".join(f"{stamp},{50 + at}\n" for at, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    "text",
    [
        "time,A,B\n2024-03-13 23:00,50.5,40\n2024-03-14 00:00,51.5,\n",
        "\ufeffExport of 2024-03-15\n\nZeit;b;a\n;m;m\n14.03.2024 00:00:00;Bad;51,5\n13.03.2024 23:00:00;40;50,5\n",
        "t,A,B\n3/13/24 11:00 PM,50.5,40\n3/14/24 12:00 AM,51.5,-9999\n3/14/24 12:00 AM,51.5,NaN\n",
        "Date\tTime\tA (m)\tB [kPa]\n13/03/2024\t23:00\t50.5\t392.2645\n13/03/2024\t24:00\t51.5\t\n",
        ",A,B\n13-Mar-2024 22:59:58,50.5,40\n14-Mar-2024 00:00:01,51.5,\n",
        "t,A,B\n2024/3/13 23:00,50.5,40\n2024年3月14日 0:00,51.5,\n",
        "t,A,B\n45364.958333,50.5,40\n45365,51.5,\n",
        "t,A,B\n1710370800,50.5,40\n1710374400,51.5,\n",
        "A,B,t\n50.5,40,2024-03-13T23:00:00+01:00\n51.5,,2024-03-14T00:00:00+01:00\n",
    ],
)
def test_readings_are_the_same_however_they_were_exported(read, text):
    readings = read(text)
    assert readings.names == ["A", "B"]
    assert readings.times_s.tolist() == [23 * 3600, 24 * 3600]
    assert readings.clock.text(0).startswith("2024-03-13T00:00:00")
    np.testing.assert_allclose(readings.values, [[50.5, 40], [51.5, np.nan]], rtol=1e-5)


def test_units_are_converted_and_tables_joined(read):
    readings = read("t,A\n2024-03-13 01:00,5\n", "t,RA\n2024-03-13 02:00,36\n", pressure_unit="bar", flow_unit="m3/h")
    np.testing.assert_allclose(readings.values, [[50.986, np.nan], [np.nan, 10]], rtol=1e-4)


def test_time_zero_is_when_the_clock_last_showed_the_models_start(read, main):
    main.write_text(main.read_text().replace("[TIMES]", "[TIMES]\nStart ClockTime 8 AM"))
    assert read(rows("2024-03-13 07:00")).clock.text(0) == "2024-03-12T08:00:00"
    assert read(rows("2024-03-13 08:00")).times_s.tolist() == [0]
    assert read(rows("2024-03-13 07:00"), model_start="2024-03-11T08:00").times_s.tolist() == [47 * 3600]


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (["01:30+02:00", "02:30+02:00", "02:30+01:00", "03:30+01:00"], {}),
        (["01:30", "02:30", "02:30", "03:30"], {"timezone": "Europe/Berlin"}),
    ],
)
def test_model_time_runs_evenly_while_the_clocks_go_back(read, times, options):
    readings = read(rows(*(f"2024-10-27 {time}" for time in times)), **options)
    assert (readings.times_s / 3600).tolist() == [1.5, 2.5, 3.5, 4.5]
    assert readings.clock.text(readings.times_s[2]) == "2024-10-27T02:30:00+01:00"
    assert readings.clock.time_s("2024-10-27 03:30", "burst_start") == 4.5 * 3600


def test_utc_readings_are_put_on_the_networks_clock(read):
    assert read(rows("2024-07-01T05:00Z"), timezone="Europe/Berlin").times_s.tolist() == [7 * 3600]


def test_a_repeated_hour_without_a_timezone_is_left_out_with_a_warning(read):
    readings = read(rows(*(f"2024-10-27 {time}" for time in ["01:30", "02:30", "02:30", "03:30"])))
    assert readings.values.ravel().tolist() == [50, 53]
    assert "set timezone" in readings.warnings[0]


def test_consecutive_days_settle_the_order_of_day_and_month(read):
    assert read(rows("01/02/2024 23:00", "02/02/2024 00:00")).clock.text(0) == "2024-02-01T00:00:00"
    assert read(rows("01/02/2024 23:00", "01/03/2024 00:00")).clock.text(0) == "2024-01-02T00:00:00"


def test_faster_readings_are_merged_to_five_minutes(read):
    readings = read(rows(*(f"2024-03-13 01:{minute:02}" for minute in range(3, 13))))
    assert (readings.times_s.tolist(), readings.values.ravel().tolist()) == ([3900, 4200], [52, 57])


@pytest.mark.parametrize(
    ("text", "words", "remedy", "value"),
    [
        (rows("01/02/2024 10:00"), "day or the month first. Set date_order", {"date_order": "day_first"}, 50),
        ('t,A\n2024-03-13 10:00,"50,125"\n', "Set decimal_mark", {"decimal_mark": ","}, 50.125),
        ("t,A,BB\n2024-03-13 10:00,5,6\n", r"\['BB'\] \(near matches for 'BB': B\)", {"ignore_columns": ("BB",)}, 5),
        ("t,A (atm)\n2024-03-13 10:00,5\n", "unit of 'A \\(atm\\)' is unknown", {"pressure_unit": "m"}, 5),
        (rows("2024-03-13 10:00Z", "2024-03-13 11:00"), "some have none", {"timezone": "UTC"}, 50),
    ],
)
def test_what_is_ambiguous_is_refused_and_an_argument_settles_it(read, text, words, remedy, value):
    with pytest.raises(Failure, match=words):
        read(text)
    assert read(text, **remedy).values[0].tolist() == [value]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (rows("10:00", "11:00"), {}, "line 2: '10:00' is no date and time"),
        (rows(0, 3600), {}, "'0' is no date and time"),
        (rows("2024-03-13", "2024-03-13"), {}, "Export full timestamps"),
        (rows("2004-03-13 10:00", "2024-03-13 10:00"), {}, "800 days"),
        (rows("2024-03-31 02:30"), {"timezone": "Europe/Berlin"}, "skipped this time"),
        (rows("2024-03-13 10:00"), {"timezone": "Mars"}, "timezone 'Mars' is unknown"),
        (rows("2024-03-13 10:00"), {"model_start": "2024-03-14"}, "after the first reading"),
        (rows("2024-03-13 10:00"), {"model_start": "soon"}, "model_start 'soon' is no date"),
        ("t,A,a\n2024-03-13 10:00,1,2\n", {}, "two columns"),
        ("t,RA\n2024-03-13 10:00,1\n", {}, "no header that names nodes"),
        ("t,A\n2024-03-13 10:00,\n", {}, "holds no readings"),
        ("t,A\n", {}, "rows of readings"),
    ],
)
def test_unusable_readings_are_refused_with_the_cause(read, text, options, words):
    with pytest.raises(Failure, match=words):
        read(text, **options)


def test_a_column_without_numbers_is_named(read):
    assert "B holds no numbers" in read("t,A,B\n2024-03-13 10:00,5,offline\n").warnings[0]
