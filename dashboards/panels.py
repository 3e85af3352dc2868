"""The kinds of panel and variable that the dashboards are made of."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueGraphMode, BigValueTextMode

DATASOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")


def board(uid: str, title: str, description: str, *, many: bool) -> dashboard.Dashboard:
    """A dashboard with no panels yet. With `many`, it shows all instances and peers at first."""

    def variable(name: str, series: str, *, many: bool) -> dashboard.QueryVariable:
        values = (
            dashboard.QueryVariable(name)
            .datasource(DATASOURCE)
            .query(f"label_values({series}, {name})")
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .sort(model.VariableSort.ALPHABETICAL_ASC)
        )
        everything = model.VariableOption(text="All", value="$__all")
        return values.multi(True).include_all(True).all_value(".+").current(everything) if many else values

    others = dashboard.DashboardLink("instep").type(model.DashboardLinkType.DASHBOARDS).tags(["instep"])
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["instep"])
        .link(others.keep_time(True))
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(variable("job", "instep_build_info", many=False))
        .with_variable(variable("instance", 'up{job=~"$job"}', many=many))
        .with_variable(variable("peer", 'instep_peer_failing{job=~"$job", instance=~"$instance"}', many=many))
    )


def figure(title: str, description: str, unit: str, expr: str) -> stat.Panel:
    """One present value."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(DATASOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(expr).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(BigValueGraphMode.NONE)
        .color_mode(BigValueColorMode.NONE)
        .span(4)
        .height(4)
    )


def alarm(title: str, description: str, expr: str, unit: str = "none", red_from: float = 1) -> stat.Panel:
    """A figure that is green while all is well."""
    steps = [model.Threshold(color="green"), model.Threshold(value=red_from, color="red")]
    return (
        figure(title, description, unit, expr)
        .color_mode(BigValueColorMode.BACKGROUND)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def word(title: str, description: str, expr: str, label: str) -> stat.Panel:
    """A figure that shows a label in place of the value."""
    query = prometheus.Dataquery().ref_id("A").expr(expr).instant().legend_format("{{" + label + "}}")
    return figure(title, description, "none", expr).targets([query]).text_mode(BigValueTextMode.NAME)


def graph(title: str, description: str, unit: str, *lines: tuple[str, str]) -> timeseries.Panel:
    """Values over time. Each of `lines` is a legend and a query."""
    queries = (prometheus.Dataquery().expr(expr).legend_format(legend).range() for legend, expr in lines)
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(DATASOURCE)
        .targets([query.ref_id(chr(ord("A") + number)) for number, query in enumerate(queries)])
        .legend(common.VizLegendOptions().show_legend(True))
        .min(0)
        .fill_opacity(10)
        .span(8)
        .height(8)
    )
