"""An experiment froze a hash of its cases as its release read them, so they are still read so."""

import dataclasses
import json

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.cases.readers.legacy_readers import READERS
from tests.support import CHECKOUT, write

READINGS = json.loads((CHECKOUT / "tests/fixtures/readings/cf94b4a.json").read_text())


@pytest.mark.parametrize("name", READINGS)
def test_a_file_is_read_as_the_release_read_it(tmp_path, name):
    cases = read_case_file(write(tmp_path / name, READINGS[name]["file"]), formats=READERS).cases
    hashed = [
        {
            field.name: value
            for field in dataclasses.fields(case)
            if field.compare and (value := getattr(case, field.name)) != field.default
        }
        for case in cases
    ]
    assert json.loads(json.dumps(hashed)) == READINGS[name]["cases"]
