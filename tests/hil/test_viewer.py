import json
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import hil
from hil.cli.viewer.live import LiveView
from hil.cli.viewer.server import ViewServer

pytestmark = pytest.mark.sim


@pytest.fixture
def server(bench):
    with ViewServer(LiveView(bench)) as server:
        server.timeout = 30
        yield server


def get(server, path, root=None):
    with ThreadPoolExecutor(1) as browser:
        reply = browser.submit(
            lambda: build_opener(ProxyHandler({})).open((root or server.url) + path, timeout=30).read()
        )
        server.handle_request()
        return reply.result()


def frame(server, controls=""):
    return json.loads(get(server, f"frame?{controls}"))


def test_the_controls_change_the_frame_and_saturation_shows(server):
    assert b"histogram" in get(server, "")
    blinded = frame(server, "exposure_s=0.2")
    assert blinded["histogram"][-1] >= blinded["saturated"] > 100
    exposed = frame(server, "exposure_s=auto&pattern=flat")
    assert (exposed["saturated"], sum(exposed["histogram"]), exposed["regions"]) == (0, 128 * 160, [])
    assert "outside" in frame(server, "exposure_s=99")["message"]


@pytest.mark.bench("d2nn-small")
def test_a_networks_detector_regions_are_shown(server):
    assert len(frame(server)["regions"]) == 10


def test_only_the_secret_address_answers(server):
    with pytest.raises(HTTPError, match="404"):
        get(server, "frame", root=f"http://127.0.0.1:{server.server_port}/")


@pytest.mark.fault("unplugged", frame=0)
def test_a_failing_device_ends_the_session(server):
    with pytest.raises(hil.DeviceError, match="not connected"):
        frame(server)


def test_a_result_shows_as_pictures_in_a_notebook(bench):
    assert bench.run("calibrate")._repr_html_().count("data:image/png") >= 4
