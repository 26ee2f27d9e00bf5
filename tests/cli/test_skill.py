import pytest
import yaml

from boros_mcp.cli.names import command_name
from boros_mcp.tools.framework.catalog import catalog
from boros_mcp.tools.guidance import INSTRUCTIONS


def test_the_skill_holds_the_servers_instructions_and_every_command(invoke):
    _, header, body = invoke("skill", "show").stdout.split("---\n", 2)

    assert yaml.safe_load(header).keys() == {"name", "description"}
    assert INSTRUCTIONS.strip() in body
    assert all(f"`{command_name(name)}`" in body for name in catalog())


@pytest.mark.parametrize(
    ("client", "folder"), [("claude-code", ".claude/skills"), ("codex", ".agents/skills")]
)
def test_it_is_installed_under_its_own_name_with_the_owners_options(invoke, home, client, folder):
    assert invoke("skill", "install", client, "--sandbox", "--read-only").exit_code == 0

    text = (home / folder / "boros-sandbox/SKILL.md").read_text()
    assert "name: boros-sandbox\n" in text
    assert "--sandbox --read-only get-markets" in text
    assert "`place-order`" not in text


def test_an_edited_skill_is_kept_as_a_backup(invoke, tmp_path):
    (path := tmp_path / "boros/SKILL.md").parent.mkdir()
    path.write_text("mine")

    invoke("skill", "install", "--dir", str(tmp_path))
    invoke("skill", "install", "--dir", str(tmp_path))

    assert path.with_name("SKILL.md.bak").read_text() == "mine"
    assert invoke("skill", "install").exit_code == 2
