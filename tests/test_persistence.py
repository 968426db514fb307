import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from compendium import AR, InputError, LaguerreStack, load_model, save_model

VALUES = {
    "scalars_": [None, True, 3, 0.1, float("inf"), "横摇"],
    "nested_": {("a", 1): (1.5, [2]), 3: {"array": 0}},
}


@pytest.fixture
def path(tmp_path):
    model = LaguerreStack(coverage=0.8)
    vars(model).update(VALUES, array_=np.arange(6.0).reshape(2, 3))
    model.table_ = pd.DataFrame({"term": ["u"], "value": [0.3]})
    save_model(model, tmp_path / "model")
    return tmp_path / "model"


def replace_member(path, name, transform):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = transform(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_round_trip_preserves_types_and_values(path):
    model = load_model(path)
    assert type(model) is LaguerreStack and model.coverage == 0.8
    assert {name: getattr(model, name) for name in VALUES} == VALUES
    np.testing.assert_array_equal(model.array_, np.arange(6.0).reshape(2, 3), strict=True)
    assert model.table_.to_dict("list") == {"term": ["u"], "value": [0.3]}


def test_save_rejects_unfitted_and_unsupported_models(tmp_path):
    with pytest.raises(NotFittedError):
        save_model(LaguerreStack(), tmp_path / "model")
    with pytest.raises(InputError, match="got AR"):
        save_model(AR(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_load_rejects_newer_version(path):
    replace_member(path, "model.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        load_model(path)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(np.float64(5).tobytes(), np.float64(7).tobytes()),
        lambda content: b"",
        lambda content: pickle.dumps({}),
    ],
)
def test_load_rejects_damaged_file(path, corrupt):
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_load_rejects_unlisted_class(path):
    replace_member(path, "model.json", lambda text: text.replace(b"LaguerreStack", b"Fraction"))
    with pytest.raises(InputError, match="not a model class"):
        load_model(path)


def test_load_rejects_object_array(path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], object))
    replace_member(path, "0.npy", lambda _: buffer.getvalue())
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_load_reports_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_model(tmp_path / "absent")
