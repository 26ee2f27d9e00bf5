"""The generated files must match the definitions. `make generate` rewrites them."""

from pathlib import Path

from boros_mcp.tools.framework.catalog import CATALOG_PATH
from boros_mcp.tools.framework.generate import defined_tools, render_catalog, render_page

PAGE = Path(__file__).parents[2] / "docs" / "tools.md"


def test_the_catalog_and_the_reference_page_are_current():
    tools = defined_tools()

    assert CATALOG_PATH.read_text(encoding="utf-8") == render_catalog(tools)
    assert PAGE.read_text(encoding="utf-8") == render_page(tools)
