"""What trigger paths need, through the server: regions, products, the helpers, and the manual's examples."""

import re
from dataclasses import replace

import numpy as np
import pixeltrack
import pytest
from support import BIN, SOURCE, read_table, reconstruct, run, simulate
from tritonclient.grpc import InferInput, InferRequestedOutput

REGIONS = [pixeltrack.Region(-0.5, 3, 1, 0.6), pixeltrack.Region(1, -1, 0.5, 0.5, -9, 9)]


@pytest.fixture(scope="module")
def manual(server, sample):
    """The names that the code of docs/trigger.md defines, once it has run."""
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", (SOURCE / "docs/trigger.md").read_text(), re.M | re.S))
    lines = []
    names = {"print": lines.append}
    exec(code.replace("127.0.0.1:50051", server.address).replace("sample/raw.bin", str(sample / "raw.bin")), names)
    assert len(lines) == 4
    return names


def test_the_manuals_isolation_tells_a_lone_muon_from_a_jet(manual, client, events, tmp_path):
    def isolation_of_stiffest(event):
        tracks = client.reconstruct(event, preset="clean").tracks
        lead = np.argmax(tracks.pt)
        return manual["isolation"](client, event, tracks.eta[lead], tracks.phi[lead], tracks.zip[lead])

    muons = simulate(tmp_path, "--events", 5, "--muons", 1, "--muon-pt", 30, 40, "--muon-eta", -2, 2, "--pileup", 20)
    assert np.median([isolation_of_stiffest(event) for event in pixeltrack.read_raw(muons / "raw.bin")]) < 1
    assert np.median([isolation_of_stiffest(event) for event in events]) > 10


def test_the_manuals_b_tag_tells_b_jets_from_others(manual, client, tmp_path):
    def share_tagged(b_jets):
        tags = []
        folder = simulate(tmp_path / str(b_jets), "--events", 25, "--pileup", 2, "--b-jets", b_jets)
        for event in pixeltrack.read_raw(folder / "raw.bin"):
            result = client.reconstruct(event, preset="clean", vertex_positions=True)
            tracks = result.tracks
            lead = np.argmax(np.where(abs(tracks.eta) < 2, tracks.pt, 0))
            near = manual["distance_from"](tracks, tracks.eta[lead], tracks.phi[lead]) < 0.4
            axis = np.angle(np.sum(tracks.pt[near] * np.exp(1j * tracks.phi[near])))
            tags.append(manual["b_tag"](result, tracks.eta[lead], axis))
        return np.mean(np.array(tags) > 3)

    assert share_tagged(1) > 0.35
    assert share_tagged(0) < 0.1


def test_every_way_to_ask_for_regions_gives_the_same_tracks(client, triton, server, sample, events, tmp_path):
    event = replace(events[0], regions=REGIONS)
    tracks = client.reconstruct(event).tracks
    assert 0 < len(tracks) < len(client.reconstruct(events[0]).tracks) / 2

    feds = client.feds_for(event)
    assert len(feds) < len(client.feds_for(events[0])) == len(event.fragments)
    only_those = replace(event, fragments=[fragment for fragment in event.fragments if fragment[0] in feds])
    assert np.array_equal(client.reconstruct(only_those).tracks.phi, tracks.phi)

    flags = ("--region", "-0.5,3,1,0.6", "--region", "1,-1,0.5,0.5,-9,9")
    local = reconstruct(sample, tmp_path / "local", *flags)
    run(BIN / "pixeltrack-client", "replay", "--server", server.address, "--data", sample, "--output", tmp_path, *flags)
    assert (tmp_path / "tracks.csv").read_text() == (local / "tracks.csv").read_text()
    table = read_table(local / "tracks.csv")
    assert np.array_equal(table["phi"][(table["event"] == "1") & (table["quality"] == "good")].astype("f4"), tracks.phi)

    size = 4 + sum(8 + len(data) for _, data in event.fragments)
    raw = InferInput("raw", [size], "UINT8").set_data_from_numpy(np.fromfile(sample / "raw.bin", np.uint8, size))
    regions = InferInput("regions", [12], "FP32").set_data_from_numpy(np.array(REGIONS, np.float32).ravel())
    names = ("track_phi", "track_layers", "track_hit_layer", "vertex_position_x", "used_beam_spot", "layer_hits")
    answer = triton.infer("pixeltrack", [raw, regions], outputs=list(map(InferRequestedOutput, names)))
    full = client.reconstruct(event, track_details=True, track_hits=True, vertex_positions=True)
    columns = (full.tracks.phi, full.tracks.layers, full.track_hits.layer, full.vertex_positions.x, full.beam_spot)
    for name, column in zip(names, (*columns, full.layer_hits), strict=True):
        assert np.any(column) and np.array_equal(answer.as_numpy(name), column), name


def test_mistakes_are_named(client, events):
    wrong = replace(events[0], regions=[(0, 180, 1, 1)])
    with pytest.raises(pixeltrack.EventError, match="phi must be in radians"):
        client.reconstruct(wrong)
    with pytest.raises(pixeltrack.CallError, match="phi must be in radians"):
        client.feds_for(wrong)
    with pytest.raises(pixeltrack.CallError, match="no such preset"):
        client.feds_for(events[0], preset="cleen")
    with pytest.raises(ValueError, match="a list of Region"):
        replace(events[0], regions=REGIONS[0])
    with pytest.raises(ValueError, match="must be one of bad, edup"):
        client.reconstruct(events[0], least_grade="highPurity")
    with pytest.raises(pixeltrack.Error, match="vertex_positions=True"):
        pixeltrack.impact_parameters(client.reconstruct(events[0]), 0, 0)


def test_grades_scores_and_counts_come_back(client, events):
    plain = client.reconstruct(events[0])
    assert set(plain.tracks.grade) == {"high_purity"} and set(plain.tracks.score) == {-1}
    seeds = client.reconstruct(events[0], preset="run3", long_tracks=True, least_grade="loose").tracks
    assert {"loose", "high_purity"} <= set(seeds.grade) <= {"loose", "strict", "tight", "high_purity"}
    assert np.median(client.reconstruct(events[0], preset="clean").tracks.score) > 0.9

    beam_spot = pixeltrack.BeamSpot(0, 0, 0.5, sigma_z=4, dx_dz=2**-12)
    counted = client.reconstruct(replace(events[0], beam_spot=beam_spot), preset="run3", stop_after_hits=True)
    assert len(counted.tracks) == 0 and counted.layer_hits.sum() == counted.counts.hits > 0
    assert counted.beam_spot == beam_spot and counted.field == pytest.approx(0.0114257)


def test_a_helix_passes_through_its_hits_in_the_detectors_frame(client, events):
    result = client.reconstruct(events[0], track_hits=True)
    hits, origin = result.track_hits, np.array(result.beam_spot[:3])
    misses = []
    for i in np.flatnonzero((result.tracks.pt > 3) & (result.tracks.hit_count > 3)):
        row = np.searchsorted(hits.hit, result.tracks.hits[i, 2])
        hit = np.array([hits.x[row], hits.y[row], hits.z[row]]) + origin
        state = pixeltrack.states_at_radius(result, np.hypot(*hit[:2]))
        misses.append(np.linalg.norm(state.position[i] - hit))
        same = pixeltrack.states_at_z(result, state.position[i, 2])
        assert same.momentum[i] == pytest.approx(state.momentum[i])
        outward = np.array([*state.position[i, :2], 0, 0, 0, 0])
        assert outward @ state.covariance[i] @ outward == pytest.approx(0, abs=1e-9)
        assert 1e-4 < np.sqrt(state.covariance[i, 2, 2]) < 0.1
    assert len(misses) > 5 and np.median(misses) < 0.02
    assert np.isnan(pixeltrack.states_at_radius(result, 200).position[result.tracks.pt < 1]).all()
