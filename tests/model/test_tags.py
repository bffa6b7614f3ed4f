"""A model file holds only tagged records. Work in progress may hold any."""

from dataclasses import dataclass

import numpy as np
import pytest

from stacking import InputError
from stacking.model.records import Array, Flattened, Record, pack, unpack
from stacking.model.stack import FORMAT_VERSION, Stack
from stacking.model.transforms import Select
from tests.model.test_released_formats import RELEASED, THIS_FORMAT


@dataclass(eq=False)
class Progress(Record):
    rows: Array
    step: Select | None = None


class UntaggedSelect(Select):
    pass


def segmented_sample(folder=THIS_FORMAT):
    return Stack.from_bytes((folder / "regression" / "model.npz").read_bytes(), "model.npz")


def test_a_record_with_no_tag_packs_and_unpacks():
    progress = unpack(pack(Progress(np.arange(3), Select(np.array([1])))))
    assert type(progress) is Progress
    assert progress.rows.tolist() == [0, 1, 2]
    assert progress.step.columns.tolist() == [1]


def test_records_of_one_name_in_two_places_are_told_apart():
    @dataclass(eq=False)
    class Stack(Record):
        height: int

    assert type(unpack(pack(Stack(3)))) is Stack
    assert segmented_sample().levels


@pytest.mark.parametrize("record", [Progress(np.arange(3)), UntaggedSelect(np.arange(3))])
def test_a_record_with_no_tag_is_neither_written_to_a_model_nor_read_from_one(record):
    stack = segmented_sample()
    stack.about["extra"] = record
    with pytest.raises(TypeError, match=f"{type(record).__name__} has no tag"):
        stack.to_bytes()
    with pytest.raises(InputError, match="model.npz is damaged"):
        Stack.from_bytes(Flattened(stack).to_bytes(FORMAT_VERSION), "model.npz")


@pytest.mark.parametrize("version", [0, 1, FORMAT_VERSION])
def test_a_segment_is_checked_when_it_is_opened_and_no_sooner(version):
    stack = segmented_sample()
    archive = Flattened([Progress(np.arange(3))]).to_bytes(version)
    stack.levels[0].segments[1] = np.frombuffer(archive, np.uint8)
    level = Stack.from_bytes(stack.to_bytes(), "model.npz").levels[0]
    assert level.fits_of(0)
    with pytest.raises(InputError, match="A segment of the model is damaged"):
        level.fits_of(1)


def test_a_segment_of_format_1_stays_packed_until_it_is_opened():
    level = segmented_sample(RELEASED / "format-1").levels[0]
    assert all(isinstance(shelved, np.ndarray) for shelved in level.segments)
    assert {fit.learner for fit in level.fits_of(0)} == {0, 1}


def test_a_checkpoint_is_not_taken_for_a_model():
    with pytest.raises(InputError, match="is not a model"):
        Stack.from_bytes(pack(segmented_sample()), "model.npz")


@pytest.mark.parametrize("tag", ["trees", "array"])
def test_a_tag_has_one_meaning(tag):
    with pytest.raises(TypeError, match="is taken"):

        class Other(Record, tag=tag):
            pass
