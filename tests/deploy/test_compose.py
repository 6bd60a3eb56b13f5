import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.deploy import image
from tests.deploy.tools import ROOT
from trackmatch.settings import Settings


def test_ports_are_published_to_this_machine_only(compose):
    ports = [port for service in compose["services"].values() for port in service.get("ports", [])]
    assert {(port["host_ip"], port["target"]) for port in ports} == {("127.0.0.1", n) for n in (9092, 9090, 3000, 8080)}


def test_images_are_pinned(compose):
    names = [service["image"] for service in compose["services"].values() if "build" not in service]
    for name in [*names, dict(image.instructions())["FROM"]]:
        assert re.search(r":v?\d+\.\d+\.\d+", name)


def test_each_server_has_a_health_check_and_those_with_data_a_volume(compose):
    for name, service in compose["services"].items():
        assert name == "traffic" or service["healthcheck"]["test"]
        assert "build" in service or "volume" in [mount["type"] for mount in service["volumes"]]


def test_mounted_files_exist_and_are_read_only(compose):
    for service in compose["services"].values():
        for mount in service["volumes"]:
            assert mount["type"] == "volume" or (Path(mount["source"]).exists() and mount["read_only"])


def test_workers_can_be_scaled_and_write_only_their_cache(compose):
    worker = compose["services"]["worker"]
    assert not {"ports", "container_name", "hostname", "user"} & worker.keys()
    assert worker["read_only"]
    assert all(mount.get("read_only") for mount in worker["volumes"])
    assert [mount.split(":")[0] for mount in worker["tmpfs"]] == ["/tmp", image.variables()["NUMBA_CACHE_DIR"]]
    assert int(dict(image.instructions())["USER"].split(":")[0]) > 0


def test_grafana_has_no_admin_and_so_no_default_password(compose):
    environment = compose["services"]["grafana"]["environment"]
    assert environment["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert not any("PASSWORD" in name for name in environment)


def test_grafana_downloads_no_plugins(compose):
    assert compose["services"]["grafana"]["environment"]["GF_PLUGINS_PREINSTALL_DISABLED"] == "true"


def test_every_setting_named_is_in_the_model(compose):
    given = tomllib.loads((ROOT / "deploy/trackmatch.toml").read_text())
    for environment in [
        image.variables(),
        *(service.get("environment", {}) for service in compose["services"].values()),
    ]:
        ours = {name: value for name, value in environment.items() if name.startswith("TRACKMATCH_")}
        given |= {name.removeprefix("TRACKMATCH_").lower(): value for name, value in ours.items()}
    for read_by_a_command in "config", "token", "feed", "feed_headers":
        del given[read_by_a_command]
    assert Settings(**given).metrics_host == "0.0.0.0"


def test_the_services_point_at_each_other(compose):
    def read(path):
        return yaml.safe_load((ROOT / "deploy" / path).read_text())

    prometheus, grafana = read("prometheus/prometheus.yml"), compose["services"]["grafana"]
    scraped = [job["dns_sd_configs"][0] for job in prometheus["scrape_configs"]]
    assert [found["names"] for found in scraped] == [["worker"], ["arrivals"], ["ingest"]]
    for found in scraped:
        assert compose["services"][found["names"][0]]["environment"]["TRACKMATCH_METRICS_PORT"] == str(found["port"])

    (source,) = read("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    address = urlsplit(source["url"])
    assert compose["services"][address.hostname]["ports"][0]["target"] == address.port
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]

    (provider,) = read("grafana/provisioning/dashboards/trackmatch.yml")["providers"]
    (folder,) = [mount["source"] for mount in grafana["volumes"] if mount["target"] == provider["options"]["path"]]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert Path(folder, home.relative_to(provider["options"]["path"])).exists()
