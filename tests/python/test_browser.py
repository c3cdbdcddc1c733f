"""The page in a real browser."""

import html
import json
import os
import re
import shutil

import pytest
from support import reconstruct, report, run

NAME = """<img src=x onerror=alert(1)> <b>"it's" &amp; $\\frac$ {0} µ"""

# The report allows no script of its own, so a frame around it looks inside.
INSPECTOR = """<meta charset="utf-8"><iframe src="report.html" width="400"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    names: all("header .name").map((name) => name.textContent),
    pictures: all("img").map((image) => image.alt),
    broken: all("img").filter((image) => image.naturalWidth == 0).length,
    outside: all("script, link, [onerror], [src]:not([src^='data:']), [href]:not([href^='#'])").length,
    lost_links: all("nav a").filter((link) => !page.querySelector(link.hash)).length,
    efficiency: all("#efficiency b").map((cell) => Number(cell.textContent)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def test_a_comparison_shows_offline_and_names_stay_text(sample, tables, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    ours = reconstruct(sample, tmp_path / NAME, settings="reconstruction.quadruplets = true")
    theirs, truth = tmp_path / f"{NAME} 2", tmp_path / f"{NAME} 3"
    theirs.symlink_to(tables)
    truth.symlink_to(sample)
    flags = ("--truth", truth, "--against", theirs, "--display", 2, "--output", tmp_path / "report.html")
    both = report(tmp_path, ours, *flags)
    (tmp_path / "inspector.html").write_text(INSPECTOR)

    offline = ("--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-background-networking")
    alone = (
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        f"--user-data-dir={tmp_path}/profile",
    )
    no_desktop = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
    inspector = ("--allow-file-access-from-files", "--dump-dom", (tmp_path / "inspector.html").as_uri())
    dom = run("chromium", *offline, *alone, *inspector, env=no_desktop)
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    assert seen["title"] == f"pixeltrack report: {ours}"
    assert seen["names"] == [str(ours), str(theirs)]
    assert seen["broken"] == seen["outside"] == seen["lost_links"] == seen["overflow"] == 0
    assert seen["pictures"][-2:] == ["Hits in each module", "Event 2"]
    assert {"Efficiency against η", "Resolution of tip against η", "Pull of zip", "Track η"} < set(seen["pictures"])
    efficiencies = [both[side]["figures"]["efficiency"]["value"] for side in ("results", "against")]
    assert seen["efficiency"] == pytest.approx(efficiencies, abs=0.05) and efficiencies[0] < efficiencies[1]
