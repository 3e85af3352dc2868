"""Writes the dashboards into the directory given: `target/tools/venv/bin/python -B build.py grafana`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Panel

from panels import alarm, board, figure, graph, word

ENGINE = 'job=~"$job", instance=~"$instance"'
PEER = f'{ENGINE}, peer=~"$peer"'
HOUR = 3600
Rows = dict[str, Sequence[Builder[Panel]]]


def engine(metric: str) -> str:
    return f"instep_{metric}{{{ENGINE}}}"


def peer(metric: str, *matchers: str) -> str:
    return f"instep_{metric}{{{', '.join([PEER, *matchers])}}}"


def rate(series: str, by: str) -> str:
    return f"sum by ({by}) (rate({series}[$__rate_interval]))"


def age(timestamp: str) -> str:
    """A timestamp of 0 means never, which is better shown as no value than as decades."""
    return f"time() - ({timestamp} > 0)"


def overview() -> Rows:
    each, pair = "{{instance}}", "{{instance}} {{peer}}"
    due = peer("reconcile_due_timestamp_seconds")
    faulty = peer("completeness", 'verdict=~"incomplete|no_capability"')

    def accepted(direction: str) -> str:
        return rate(
            peer("articles_total", f'direction="{direction}"', 'outcome="accepted"'), "instance, peer"
        )

    return {
        "Is anything wrong?": [
            alarm("Engines down", "Engines that Prometheus cannot scrape.", f"sum(up{{{ENGINE}}} == bool 0)"),
            alarm(
                "Homes unreachable",
                "Engines whose home does not serve them. All their work waits.",
                f"sum({engine('home_up')} == bool 0)",
            ),
            alarm(
                "Peers failing",
                "Peers whose last pull or offer failed. `instep status` has the error.",
                f"sum({peer('peer_failing')})",
            ),
            alarm(
                "Logins refused",
                "Peers that take us for a reader, and so are sent nothing.",
                f"sum({peer('peer_login_refused')})",
            ),
            alarm(
                "Reconciliations due",
                "Peers with a reconciliation that is due or under way. It should soon be 0 again.",
                f"sum(({due} > bool 0) * ({due} < bool time() + 5))",
            ),
            alarm(
                "Incomplete",
                "Peers against which home is incomplete, its own policy aside.",
                f"sum({faulty})",
            ),
            alarm(
                "Oldest offer",
                "The longest that an offer has waited for any peer.",
                f"max({peer('backlog_age_seconds')})",
                "s",
                6 * HOUR,
            ),
            alarm(
                "Filling held back",
                "Engines that have reached `max_aged_manifests`.",
                f"sum({engine('filling_held_back')})",
            ),
            alarm(
                "Stores unwritable",
                "Engines whose disk is full or failing.",
                f"sum({engine('store_writable')} == bool 0)",
            ),
            alarm(
                "Stores damaged",
                "Damaged stores that lie moved aside.",
                f"sum({engine('store_damaged_copies')})",
            ),
            alarm(
                "Actor restarts",
                "Restarts after a panic, in the last hour.",
                f"round(sum(increase({engine('actor_restarts_total')}[1h])))",
            ),
            alarm(
                "Reloads failed",
                "Engines that kept their old settings at the last SIGHUP.",
                f"sum({engine('config_last_reload_successful')} == bool 0)",
            ),
        ],
        "Peers": [
            graph(
                "Articles in", "Articles that home accepted from each peer.", "cps", (pair, accepted("in"))
            ),
            graph(
                "Articles out", "Articles that each peer accepted from us.", "cps", (pair, accepted("out"))
            ),
            graph("Backlog", "Offers that wait for each peer.", "short", (pair, peer("backlog_articles"))),
            graph(
                "Failing", "1 while the last pull or offer has failed.", "none", (pair, peer("peer_failing"))
            ),
            graph(
                "Since the last reconciliation",
                "One falls at a random time of each day, so up to 2 days is normal.",
                "s",
                (pair, age(peer("reconcile_last_success_timestamp_seconds"))),
            ),
            graph(
                "Files in",
                "Attachments fetched from each peer.",
                "cps",
                (pair, rate(peer("files_fetched_total"), "instance, peer")),
            ),
            graph(
                "Traffic",
                "Both directions, on the connections that we dial.",
                "Bps",
                (pair, rate(peer("peer_bytes_total"), "instance, peer")),
            ),
        ],
        "Engines": [
            graph(
                "Key-bound manifests",
                "What each home holds. Homes with one policy converge on one line.",
                "short",
                (each, engine("index_items")),
            ),
            graph(
                "Store",
                "The size of the engine's store on disk.",
                "bytes",
                (each, engine("store_size_bytes")),
            ),
            graph(
                "Files",
                "Attachments that home carries and does not have. `instep why` tells of an article's.",
                "short",
                ("{{instance}} {{state}}", engine("files")),
                ("{{instance}} articles waiting", engine("articles_awaiting_files")),
            ),
            graph(
                "Memory",
                "Resident memory, which grows with the index, and what is in use of `limits.memory`.",
                "bytes",
                (each, f"process_resident_memory_bytes{{{ENGINE}}}"),
                ("{{instance}} {{share}}", engine("memory_drawn_bytes")),
            ),
            graph(
                "CPU",
                "100% is one core.",
                "percentunit",
                (each, rate(f"process_cpu_seconds_total{{{ENGINE}}}", "instance")),
            ),
            graph(
                "Listener connections",
                "Open connections of home, peers and strangers.",
                "short",
                (each, engine("listener_connections")),
            ),
            graph(
                "Turned away",
                "Clients that ran into a limit of the listener.",
                "cps",
                ("{{reason}}", rate(engine("listener_turned_away_total"), "reason")),
            ),
        ],
    }


def one_peer() -> Rows:
    def outcomes(direction: str) -> tuple[str, str]:
        return "{{outcome}}", rate(peer("articles_total", f'direction="{direction}"'), "outcome")

    def hourly(metric: str, by: str = "peer") -> str:
        return f"sum by ({by}) (increase({peer(metric)}[1h]))"

    # There are dozens of reasons, and most never occur.
    occurred = f"sum by (direction, reason) ({peer('refusals_total')}) > 0"
    refusals = f"{rate(peer('refusals_total'), 'direction, reason')} and {occurred}"
    return {
        "Where things stand": [
            alarm(
                "Failing",
                "1 if the last pull or offer failed. `instep status` has the error.",
                peer("peer_failing"),
            ),
            alarm(
                "Login refused",
                "1 if the peer takes us for a reader, and so is sent nothing.",
                peer("peer_login_refused"),
            ),
            figure(
                "Last reconciliation",
                "How long ago one ended well.",
                "s",
                age(peer("reconcile_last_success_timestamp_seconds")),
            ).no_value("never"),
            figure(
                "Last pull",
                "How long ago one ended well. They are about an hour apart.",
                "s",
                age(peer("pull_last_success_timestamp_seconds")),
            ).no_value("never"),
            alarm(
                "Oldest offer",
                "How long the head of the backlog has waited.",
                peer("backlog_age_seconds"),
                "s",
                6 * HOUR,
            ),
            word(
                "Home is",
                "The verdict on home's completeness against this peer.",
                f"{peer('completeness')} == 1",
                "verdict",
            ),
        ],
        "Articles": [
            graph("In", "What became of the peer's articles at home.", "cps", outcomes("in")),
            graph("Out", "What became of home's articles at the peer.", "cps", outcomes("out")),
            graph(
                "Why articles did not cross",
                "`instep why` explains a single one.",
                "cps",
                ("{{direction}} {{reason}}", refusals),
            ).no_value("none"),
            graph(
                "Backlog",
                "Offers that wait, and those given up in the last hour.",
                "short",
                ("waiting", peer("backlog_articles")),
                ("given up", hourly("backlog_dropped_total")),
            ),
            graph(
                "Declined",
                "Articles remembered as declined, which cost no more traffic.",
                "short",
                ("{{direction}}", peer("declined_articles")),
            ),
            graph(
                "Lacking",
                "Items that home lacked in two reconciliations 6 hours apart. 0.1% or 100 are allowed.",
                "short",
                ("all", peer("lacking_items")),
                ("by policy", peer("lacking_by_policy_items")),
            ),
        ],
        "Link and cost": [
            graph(
                "Traffic",
                "On the connections that we dial, and the part of it that is reconciling.",
                "Bps",
                ("{{direction}}", rate(peer("peer_bytes_total"), "direction")),
                ("reconciling", rate(peer("reconcile_bytes_total"), "peer")),
            ),
            graph(
                "Errors",
                "Passes and offer runs that failed in the last hour.",
                "short",
                ("{{kind}}", hourly("peer_errors_total", "kind")),
            ),
            graph(
                "Reconciliations",
                "Those that ended well in the last hour, by cause.",
                "short",
                ("{{trigger}}", hourly("reconciliations_total", "trigger")),
            ),
            graph(
                "Round trips",
                "Spent on reconciling in the last hour. One is enough where nothing differs.",
                "short",
                ("round trips", hourly("reconcile_round_trips_total")),
            ),
            graph(
                "Time spent reconciling",
                "With the fetching, for those that ended in the last hour.",
                "s",
                ("time", hourly("reconcile_duration_seconds_sum")),
            ),
            graph(
                "Repaired",
                "Articles below the cursor that repairs fetched in the last hour.",
                "short",
                ("{{way}}", hourly("repair_articles_total", "way")),
            ),
        ],
    }


def write(path: Path, dashboard: Dashboard, rows: Rows) -> None:
    for title, panels in rows.items():
        dashboard.with_row(Row(title))
        for panel in panels:
            dashboard.with_panel(panel)
    built = dashboard.build()
    for number, built_panel in enumerate(built.panels or [], start=1):
        built_panel.id_val = number
    path.write_text(json.dumps(built, cls=JSONEncoder, indent=2, sort_keys=True) + "\n")


def main(directory: Path) -> None:
    fleet = board(
        "instep-overview", "instep: overview", "Is anything wrong, with any engine or peer?", many=True
    )
    write(directory / "overview.json", fleet, overview())
    detail = board("instep-peer", "instep: peer", "One peer of one engine, in detail.", many=False)
    write(directory / "peer.json", detail, one_peer())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
