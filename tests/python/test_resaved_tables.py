"""pixeltrack-report gives the same figures for tables that pandas or a spreadsheet has saved again."""

import csv
import gzip
import re
import shutil

import pandas
import pytest
from pixeltrack import Error, read_results
from pixeltrack._formats import csv_table
from support import report


def measure(folder):
    return report(folder, folder, "--truth", folder)["results"] | {
        "name": None,
        "provenance": None,
    }  # its names keep their letter case


@pytest.fixture(scope="module")
def clean(sample, tables, tmp_path_factory):
    """A folder with the results and their truth, and its report."""
    folder = tmp_path_factory.mktemp("clean")
    for table in (*tables.glob("*.csv"), *sample.glob("*.csv")):
        shutil.copy(table, folder)
    return folder, measure(folder)


def through_pandas(edit=lambda frame: frame, **options):
    return lambda path: edit(pandas.read_csv(path)).to_csv(**{"index": False} | options)


def as_text(edit):
    return lambda path: edit(path.read_text())


WAYS = {
    "pandas": through_pandas(),
    "with an index": through_pandas(index=True),
    "all quoted": through_pandas(quoting=csv.QUOTE_ALL),
    "floats for integers": through_pandas(lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes(int), float))),
    "NA for empty": through_pandas(na_rep="NA"),
    "semicolons and decimal commas": through_pandas(sep=";", decimal=","),
    "tabs": through_pandas(sep="\t"),
    "columns reversed": through_pandas(lambda frame: frame.iloc[:, ::-1]),
    "a column of notes": through_pandas(lambda frame: frame.assign(note='not ",good,"\nat all')),
    "rows reversed in each event": through_pandas(lambda frame: frame[::-1].sort_values("event", kind="stable")),
    "upper case": as_text(str.upper),
    "byte-order mark and CRLF": as_text(lambda text: "\ufeff" + text.replace("\n", "\r\n")),
    "spaces": as_text(lambda text: text.replace(",", " , ")),
    "empty rows": as_text(lambda text: re.sub(r"\n(?=2,)", "\n\n,,,\n", text) + "\n"),
    "no last newline": as_text(str.rstrip),
    "a title": as_text(lambda text: 'Event\n"Seed 1, pile-up 4"\n\n' + text),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_figures_stay(clean, tmp_path, way):
    folder, expected = clean
    for table in folder.glob("*.csv"):
        (tmp_path / table.name).write_bytes(WAYS[way](table).encode())
    found = measure(tmp_path)
    for kind in ("figures", "curves"):  # their sums depend on the order of the tracks in the last digits
        numbers = [pandas.json_normalize(list(each.pop(kind).values())) for each in (found, dict(expected))]
        pandas.testing.assert_frame_equal(*numbers, rtol=1e-9)
    assert found == {key: expected[key] for key in found}


@pytest.mark.parametrize("way", [None, "a column of notes", "empty rows", "byte-order mark and CRLF"])
def test_an_event_may_span_several_blocks(clean, tmp_path, monkeypatch, way):
    folder, expected = clean
    monkeypatch.setattr(csv_table, "_BLOCK_BYTES", 30_001)
    for table in folder.glob("*.csv"):
        (tmp_path / table.name).write_bytes(WAYS[way](table).encode() if way else table.read_bytes())
    assert measure(tmp_path) == expected


@pytest.mark.parametrize(("column", "value"), [("quality", "fine"), ("pt", "")])
def test_a_wrong_line_is_named_in_any_block(clean, tmp_path, monkeypatch, column, value):
    monkeypatch.setattr(csv_table, "_BLOCK_BYTES", 3001)
    folder = shutil.copytree(clean[0], tmp_path / "tables")
    rows = [line.split(",") for line in (folder / "tracks.csv").read_text().splitlines()]
    rows.insert(5, [])
    last_good = max(index for index, row in enumerate(rows) if "good" in row)
    rows[last_good][rows[0].index(column)] = value
    (folder / "tracks.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    with pytest.raises(Error, match=rf"line {last_good + 1}\b.* {column} is"):
        list(read_results(folder))


def test_tables_may_be_gzipped(clean, tmp_path):
    folder, expected = clean
    for table in folder.glob("*.csv"):
        (tmp_path / f"{table.name}.gz").write_bytes(gzip.compress(table.read_bytes(), 1))
    assert measure(tmp_path) == expected
    assert next(read_results(tmp_path)).preset_hash == next(read_results(folder)).preset_hash != ""


def test_a_last_value_that_may_be_cut_is_pointed_out(clean, tmp_path, capsys):
    folder = shutil.copytree(clean[0], tmp_path / "cut")
    measure(folder)
    assert "warning" not in capsys.readouterr().err
    (folder / "vertices.csv").write_text((folder / "vertices.csv").read_text()[:-3])
    measure(folder)
    assert "vertices.csv ends without a newline, so its last value may be cut" in capsys.readouterr().err
