"""The alerts and the dashboard, against a real Prometheus that scrapes a real daemon."""

import json
import math
import re
import shutil
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from tests.harness.certificates import Authority
from tests.harness.daemon import Daemon, free_port, wait_until
from tests.harness.paths import ROOT
from tests.packaging.commands import CHART, require, run, serving
from tests.sdk_double import SdkDouble

ALERTS = CHART / "monitoring/alerts.yml"
ALERT_TESTS = Path(__file__).with_name("alerts_test.yml")
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((CHART / "monitoring/dashboard.json").read_text())
QUERIES = {f"{p['title']}/{t['refId']}": t["expr"] for p in DASHBOARD["panels"] for t in p["targets"]}


def test_alerts_fire_when_they_should():
    require("promtool")
    run("promtool", "test", "rules", ALERT_TESTS)
    assert set(re.findall(r"alertname: (\w+)", ALERT_TESTS.read_text())) == {rule["alert"] for rule in RULES}


@pytest.fixture(scope="module")
def sdk_daemon(tmp_path_factory):
    """With TLS, so that it has the metrics of certificates."""
    folder = tmp_path_factory.mktemp("daemon")
    authority = Authority(folder / "authority")
    flags = ("--sdk", SdkDouble(folder / "sdk").python, *authority.issue("daemon").server_flags)
    with Daemon(*flags, listen=f"127.0.0.1:{free_port()}") as daemon:
        daemon.cli.env = {"NEUTROND_SERVER_CA": str(authority.certificate)}
        yield daemon


@pytest.fixture(scope="module")
def query(sdk_daemon, example_model, tmp_path_factory):
    """Prometheus has the Compose file's configuration, and has seen every counter of a compile rise."""
    require("prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    configuration = (ROOT / "deploy/compose/prometheus.yml").read_text()
    configuration = configuration.replace("neutrond:9464", f"127.0.0.1:{sdk_daemon.http_port}").replace(
        "15s", "1s"
    )
    (folder / "prometheus.yml").write_text(configuration)
    shutil.copy(ALERTS, folder)
    address = f"127.0.0.1:{free_port()}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(expression):
        with direct.open(
            f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        ) as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]

    def is_scraped():
        try:
            return ask("sum(neutrond_requests_total)") == [
                sdk_daemon.metrics().total("neutrond_requests_total")
            ]
        except OSError:
            return False

    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with serving("prometheus", *flags, f"--web.listen-address={address}", log=folder / "log"):
        for _ in range(2):
            sdk_daemon.cli.run("cache", "purge", "--all")
            for _ in range(4):
                sdk_daemon.cli.compile(example_model, folder / "out.pte")
            wait_until(is_scraped, "a scrape")
        yield ask


def filled_in(expression):
    return re.sub(r"\$__range|\$__rate_interval", "5m", expression).replace("$instance", ".*")


@pytest.mark.parametrize("panel", QUERIES)
def test_a_panel_has_data(query, panel):
    assert any(map(math.isfinite, query(filled_in(QUERIES[panel]))))


def test_the_hit_rate_is_right(query):
    assert query(filled_in(QUERIES["Requests served from the cache/A"])) == [pytest.approx(3 / 4, abs=0.02)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_reads_real_series_and_is_quiet(query, rule):
    for name, labels in re.findall(r"\b(neutrond_\w+|up)(?:\{(.*?)\})?", rule["expr"]):
        # A well daemon has such series, though with other codes and outcomes.
        labels = re.sub(r'\b(code|outcome)="\w+"', r'\1!=""', labels)
        assert query(f"{name}{{{labels}}}"), name
    assert query(rule["expr"]) == []
