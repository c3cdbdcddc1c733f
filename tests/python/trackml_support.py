"""A few made-up events in the files of the TrackML challenge, in mm. Each layer has eight modules around the beam."""

import cmath
import csv
import math
import random

BARREL = {2: 32, 4: 72, 6: 116, 8: 172}  # radius by layer_id
DISKS = (600, 700, 820, 960, 1100, 1300, 1500)
SECTORS = 8
PARTICLES = 12  # in each event
EVENTS = (0, 21000)
FIELD = 0.000599585  # GeV/mm

PRESET = """
[reconstruction]
detector = "trackml"
field = 0.00599585
doublets.pairs.0-1.max_delta_iphi = 400
doublets.pairs.1-2.max_delta_iphi = 400
doublets.pairs.2-3.max_delta_iphi = 400
"""

HEADERS = {
    "detectors": "volume_id,layer_id,module_id,cx,cy,cz,rot_xu,rot_xv,rot_xw,rot_yu,rot_yv,rot_yw,rot_zu,rot_zv,rot_zw,"
    "module_t,module_minhu,module_maxhu,module_hv,pitch_u,pitch_v",
    "hits": "hit_id,x,y,z,volume_id,layer_id,module_id",
    "cells": "hit_id,ch0,ch1,value",
    "truth": "hit_id,particle_id,tx,ty,tz,tpx,tpy,tpz,weight",
    "particles": "particle_id,vx,vy,vz,px,py,pz,q,nhits",
}


def write(path, kind, rows):
    with path.open("w") as file:
        csv.writer(file, lineterminator="\n").writerows([HEADERS[kind].split(","), *rows])


def modules():
    layers = [(7, 14 - 2 * i, 100, -z) for i, z in enumerate(DISKS)] + [(8, i, r, 0) for i, r in BARREL.items()]
    layers += [(9, 2 + 2 * i, 100, z) for i, z in enumerate(DISKS)] + [(13, 2, 260, 0)]
    for volume, layer, r, z in layers:
        for module in range(SECTORS):
            c, s = math.cos(math.tau * module / SECTORS), math.sin(math.tau * module / SECTORS)
            axes = (-s, c, 0, c, s, 0, 0, 0, -1) if z else (-s, 0, c, c, 0, s, 0, 1, 0)
            yield (
                volume,
                layer,
                module + 1,
                r * c,
                r * s,
                z,
                *axes,
                0.15,
                0.42 * r,
                0.42 * r,
                70 if z else 490,
                0.05,
                0.05,
            )


def write_event(folder, event):
    """Each particle crosses the four barrel layers and one of the strips. Some pixel hits are noise."""
    draw = random.Random(event)
    hits, particles = [], []
    for index in range(PARTICLES):
        particle, charge, pt = (index + 1 << 52) + (1 << 59) + 1, draw.choice((-1, 1)), draw.uniform(1, 3)
        phi, slope, z = math.tau * (index + draw.random() / 2) / PARTICLES, draw.uniform(-1, 1), draw.uniform(-50, 50)
        particles.append((particle, 0, 0, z, pt * math.cos(phi), pt * math.sin(phi), pt * slope, charge, 5))
        for volume, layer, r in [*((8, *each) for each in BARREL.items()), (13, 2, 260)]:
            turn = math.asin(r * FIELD / pt / 2)
            hits.append((particle, volume, layer, r, phi - charge * turn, z + slope * 2 * turn * pt / FIELD))
    hits += [(0, 9, 2, 100, 1, 600), (0, 7, 14, 100, 1, -600), (0, 7, 2, 100, 1, -1500)]
    draw.shuffle(hits)
    rows = {"hits": [], "truth": [], "cells": [], "particles": particles}
    for number, (particle, volume, layer, r, phi, z) in enumerate(hits):
        hit, at, module = 3 * number + 1, cmath.rect(r, phi), round(phi / math.tau * SECTORS) % SECTORS + 1
        rows["hits"].append((hit, f"{at.real:.5f}", f"{at.imag:.5f}", f"{z:.4f}", volume, layer, module))
        rows["truth"].append((hit, particle, at.real, at.imag, z, 0, 0, 0, 1 / (5 * PARTICLES) if particle else 0))
        rows["cells"] += [(hit, 7, 100, 0.1), (hit, 8, 102, 0.1)]
    for kind, table in rows.items():
        write(folder / f"event{event:09}-{kind}.csv", kind, table)


def write_folder(folder):
    write(folder / "detectors.csv", "detectors", modules())
    for event in EVENTS:
        write_event(folder, event)
    (folder / "trackml.toml").write_text(PRESET)
    return folder
