"""The generated files must match the definitions. `make generate` rewrites them."""

from codegen import generated


def test_the_catalog_the_reference_page_and_the_methods_are_current():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, path
