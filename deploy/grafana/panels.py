"""The kinds of panel that the dashboards use, and the PromQL that recurs in them."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders import bargauge, common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models.dashboard import FieldColorModeId
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = timeseries.Panel | stat.Panel | bargauge.Panel | heatmap.Panel
Series = Mapping[str, str]  # from a legend to its expression

DATA_SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")


def rate(counter: str, by: str = "") -> str:
    """Per second, over all workers. The name is without its `trackmatch_`."""
    return f"sum{f' by ({by}) ' if by else ''}(rate(trackmatch_{counter}[$__rate_interval]))"


def quantiles(histogram: str) -> Series:
    buckets = rate(f"{histogram}_bucket", by="le")
    return {f"p{share}": f"histogram_quantile({share / 100}, {buckets})" for share in (50, 90, 99)}


def number(title: str, description: str, expression: str, unit: str = "short") -> stat.Panel:
    panel = _described(stat.Panel(), title, description).span(4).height(4).unit(unit)
    panel.color_mode(kinds.BigValueColorMode.NONE).graph_mode(kinds.BigValueGraphMode.NONE)
    return panel.reduce_options(_latest()).with_target(_query("A", title, expression).instant())


def graph(title: str, description: str, series: Series, unit: str = "short") -> timeseries.Panel:
    panel = _described(timeseries.Panel(), title, description).unit(unit).min(0).fill_opacity(10)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
    return panel.targets([query.range() for query in _queries(series)])


def bars(title: str, description: str, series: Series, unit: str = "short") -> bargauge.Panel:
    panel = _described(bargauge.Panel(), title, description).unit(unit).min(0).reduce_options(_latest())
    panel.orientation(kinds.VizOrientation.HORIZONTAL).display_mode(kinds.BarGaugeDisplayMode.BASIC)
    panel.color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue"))
    return panel.targets([query.instant() for query in _queries(series)])


def distribution(title: str, description: str, histogram: str, unit: str) -> heatmap.Panel:
    panel = _described(heatmap.Panel(), title, description).calculate(False).y_axis(heatmap.YAxisConfig().unit(unit))
    panel.color(heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Blues").steps(64))
    panel.tooltip(heatmap.HeatmapTooltip().mode(kinds.TooltipDisplayMode.SINGLE))
    query = _query("A", "{{le}}", rate(f"{histogram}_bucket", by="le"))
    return panel.with_target(query.range().format(PromQueryFormat.HEATMAP))


def _described[AnyPanel: (timeseries.Panel, stat.Panel, bargauge.Panel, heatmap.Panel)](
    panel: AnyPanel, title: str, description: str
) -> AnyPanel:
    return panel.title(title).description(description).datasource(DATA_SOURCE).span(8).height(8)


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _query(name: str, legend: str, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).legend_format(legend).expr(expression)


def _queries(series: Series) -> list[prometheus.Dataquery]:
    return [_query(chr(ord("A") + index), *pair) for index, pair in enumerate(series.items())]
