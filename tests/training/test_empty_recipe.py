"""A recipe file that lost its content must not run the default in silence."""

import pytest

from stacking.errors import InputError
from stacking.recipes.recipe import load_recipe


@pytest.mark.parametrize("text", ["", "# to do\n"])
def test_an_empty_recipe_file_is_refused(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.toml is empty"):
        load_recipe(tmp_path / "mine.toml", {})
