"""The Compose file's site, without its containers: a real camera, service and Prometheus."""

import json
import logging
import math
import re
import subprocess
import urllib.parse
from contextlib import ExitStack, contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace

from nodes.logs import counting_failed_writes, failed_writes
from nodes.worker.camera import Camera
from nodes.worker.cores import Cores
from stream.metrics import DROP_REASONS, OUTCOMES, STAGES, Metrics
from stream.source import parse_source
from tests.rig import (
    DEMO,
    NO_PROXY,
    ROOT,
    Service,
    accepts,
    demo_pictures,
    free_port,
    order,
    program,
    wait_for,
    write_clip,
)
from tests.web_rig import Web, path, send

COMPOSE, MONITORING = ROOT / "deploy/compose", ROOT / "deploy/monitoring"
ALERTS = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
MANUAL = ROOT / "docs/monitoring.md"


def moved(source, folder, places):
    """A copy of a container's file, with this machine's paths and ports in place of its own."""
    text = source.read_text()
    for theirs, ours in places.items():
        assert theirs in text
        text = text.replace(theirs, str(ours))
    (folder / source.name).write_text(text)
    return folder / source.name


@contextmanager
def serving(port, name, *arguments, cwd):
    with subprocess.Popen([program(name), *arguments], cwd=cwd) as process:
        try:
            wait_for(lambda: accepts(port), 30)
            yield
        finally:
            process.kill()


class Stack(ExitStack):
    def start(self, folder):
        self.secrets = {role: folder / role / "secret" for role in ("admin", "metrics")}
        for secret in self.secrets.values():
            secret.parent.mkdir()
        subprocess.run(["sh", COMPOSE / "make-secrets.sh", *self.secrets], cwd=folder, check=True)

        rtsp = free_port()
        places = {"0.0.0.0:8554": f"127.0.0.1:{rtsp}", "/demo.mp4": DEMO}
        camera = moved(COMPOSE / "mediamtx.yml", folder, places)
        self.enter_context(serving(rtsp, "mediamtx", camera, cwd=folder))

        places = {"camera:8554": f"127.0.0.1:{rtsp}", "/secrets": folder}
        config = moved(COMPOSE / "svp/svp.yaml", folder, places)
        self.service = self.enter_context(
            Service(folder, "--config", config, "--adapt", "off", env={"SVP_LOG_FORMAT": "json"})
        )

        self.port = free_port()
        places = {
            "svp:9780": f"127.0.0.1:{self.service.port}",
            "/secrets": folder,
            "alerts.yml": MONITORING / "alerts.yml",
            "15s": "1s",
        }
        flags = (
            f"--config.file={moved(COMPOSE / 'prometheus.yml', folder, places)}",
            f"--storage.tsdb.path={folder / 'series'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--log.level=warn",
        )
        self.enter_context(serving(self.port, "prometheus", *flags, cwd=folder))
        wait_for(lambda: send(self.port, "GET", "/-/ready").status == 200)
        wait_for(lambda: self.values("rate(svp_cache_hits_total[1m]) > 0"), 120)

    def ask(self, route, **query):
        url = f"http://127.0.0.1:{self.port}/api/v1/{route}?{urllib.parse.urlencode(query)}"
        with NO_PROXY.open(url, timeout=30) as reply:
            return json.load(reply)["data"]

    def values(self, query):
        values = (float(each["value"][1]) for each in self.ask("query", query=query)["result"])
        return list(filter(math.isfinite, values))

    def scrape(self):
        token = self.secrets["metrics"].read_text().strip()
        return send(self.service.port, "GET", "/metrics", token=token).body


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack() as stack:
        stack.start(tmp_path_factory.mktemp("stack"))
        yield stack


def as_grafana_asks(query):
    return re.sub(r"\$(instance|camera)", ".*", query).replace("$__rate_interval", "1m")


def test_every_dashboard_query_returns_data(stack):
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert [query for query in queries if not stack.values(as_grafana_asks(query))] == []
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert stack.ask(f"label/{label}/values", **{"match[]": as_grafana_asks(series)})


def test_every_alert_is_loaded_and_has_data_without_its_thresholds(stack):
    loaded = stack.ask("rules")["groups"][0]["rules"]
    assert [rule["name"] for rule in loaded] == [alert["alert"] for alert in ALERTS]
    bare = [re.sub(r"\s(>=?|==) [\d.]+", "", alert["expr"]) for alert in ALERTS]
    assert [query for query in bare if not stack.values(query)] == []


def test_promtool_finds_no_fault_in_the_metrics(stack):
    text = stack.scrape()
    assert b'svp_process_memory_bytes{process="supervisor"}' in text
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)


def test_json_logs_are_json_on_every_line(stack):
    lines = [json.loads(line) for line in stack.service.log.splitlines()]
    assert lines
    for line in lines:
        assert list(line) == ["time", "level", "message"]
        assert datetime.fromisoformat(line["time"]).tzinfo


def test_alerts_fire_when_they_should_and_not_before():
    cases = MONITORING / "alerts-test.yml"
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
    assert [alert["alert"] for alert in ALERTS if alert["alert"] not in cases.read_text()] == []


def test_the_manual_lists_every_family_label_value_and_alert():
    manual = MANUAL.read_text()
    suffixes = {"counter": "_total", "info": "_info"}
    families = {each.name + suffixes.get(each.type, "") for each in Metrics().registry.collect()}
    assert set(re.findall(r"^\| `(svp_\w+)`", manual, re.MULTILINE)) == families
    assert [name for name in (*STAGES, *DROP_REASONS, *OUTCOMES) if f"`{name}`" not in manual] == []
    for alert in ALERTS:
        row = re.search(rf"^\| `{alert['alert']}` .*", manual, re.MULTILINE)
        assert alert["annotations"]["action"] in row[0].replace("`", "")


def test_a_removed_cameras_series_go_away(tmp_path):
    cameras = {name: {"url": f"rtsp://127.0.0.1:1/{name}"} for name in ("door", "yard")}
    with Web(tmp_path, {"cameras": cameras}) as web:

        def series(camera):
            return web("GET", "/metrics").body.count(f'camera="{camera}"'.encode())

        before = series("yard")
        assert series("door") == before > 0
        web("DELETE", path("cameras", "door"))
        wait_for(lambda: series("door") == 0)
        assert series("yard") == before


@pytest.mark.parametrize("is_frozen", [False, True])
def test_only_a_picture_that_repeats_is_counted_as_unchanged(tmp_path, models, is_frozen):
    pictures = demo_pictures()[:1] * 6 if is_frozen else demo_pictures()[:6]
    source = parse_source(str(write_clip(tmp_path / "a.avi", pictures, codec="ffv1")))
    launch, sent, metrics = SimpleNamespace(out=None, threads=1), [], Metrics()
    uplink = SimpleNamespace(send=sent.append)
    Camera(replace(order(), source=source), launch, models, Cores(models, 1), uplink).run()
    *frames, finished = sent
    assert (len(frames), finished.error) == (6, None)
    metrics.add_camera("c")
    for processed in frames:
        metrics.count_frame(processed, 0, 0)
    assert (
        metrics.registry.get_sample_value("svp_unchanged_frames", {"camera": "c"}) == 5 * is_frozen
    )


def test_a_failed_write_is_counted_and_still_logged(caplog):
    metrics = Metrics()
    with counting_failed_writes(metrics.write_failures.inc), caplog.at_level(logging.ERROR):
        failed_writes.error("cannot write here")
    failed_writes.error("this is after the run")
    assert metrics.registry.get_sample_value("svp_write_failures_total") == 1
    assert "cannot write here" in caplog.text
