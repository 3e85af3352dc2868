"""Checks dashboards against Grafana's SDK, whose models drop any field that the schema lacks."""

import json
import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard


def survives(dashboard):
    return json.loads(json.dumps(Dashboard.from_json(dashboard), cls=JSONEncoder)) == dashboard


register_default_plugins()
for path in sys.argv[1:]:
    dashboard = json.loads(Path(path).read_text())
    assert survives(dashboard), f"{path} does not fit the schema"
    dashboard["panels"][1]["options"]["colourMode"] = "none"
    assert not survives(dashboard), "the check misses a misspelt option"
