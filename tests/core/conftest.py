import pytest

from support.flows import CFO, LEAD, MANAGER, sandbox_of


@pytest.fixture
def box():
    people = {LEAD: ["slack:U1", "lead.alias@example.com"]}
    with sandbox_of(groups={"finance": [LEAD, MANAGER, CFO]}, people=people) as box:
        yield box
