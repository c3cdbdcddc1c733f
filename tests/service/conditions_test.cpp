// Sets of conditions and presets on a real server process, and their reloading.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <map>
#include <set>

#include "engine/formats/conditions_files.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

class TwoSets : public testing::Test {
 protected:
  TwoSets() {
    // They differ in the first stage and in later ones, so that a mixture would give a third result.
    Conditions changed = nominal();
    changed.readout->gain_scale.min_gain *= 1.1F;
    changed.beam_spot.z += 1;
    for (const auto& [name, conditions] : {std::pair{"old", nominal()}, {"new", changed}, {"corrupt", changed}}) {
      std::filesystem::create_directory(folder / name);
      write_conditions(folder / name, conditions);
    }
    std::filesystem::resize_file(folder / "corrupt" / "gain.bin", 1000);
    expected = {{"old", Engine()(raw, {})}, {"new", Engine(changed)(raw, {})}};
  }

  std::string entry(const std::string& name, const std::string& range = "") const {
    return "[[conditions]]\nname = '" + name + "'\nfolder = '" + (folder / name).string() + "'\n" + range + "\n";
  }

  TemporaryFolder folder;
  RawEvent raw = simulate({.pileup = 2});
  v1::ReconstructRequest request = request_for(1, {raw.fragments()});
  std::map<std::string, Result> expected;
};

TEST_F(TwoSets, TheRunChoosesTheSetAndAGapGetsNone) {
  const ServerProcess server("", entry("old", "first_run = 5\nlast_run = 7\nlast_lumisection = 10") +
                                     entry("new", "first_run = 7\nfirst_lumisection = 12"));
  RawCall stream(server.address(), kStreamMethod);
  for (const auto& [run, lumisection, name] :
       {std::tuple{5, 1, "old"}, {7, 12, "new"}, {7, 11, ""}, {7, 10, "old"}, {4, 1, ""}}) {
    request.set_run(run);
    request.set_lumisection(lumisection);
    const v1::ReconstructReply reply = stream.ask(request);
    ASSERT_EQ(reply.conditions(), name);
    if (reply.conditions().empty()) {
      EXPECT_EQ(reply.status(), v1::STATUS_NO_CONDITIONS);
      EXPECT_EQ(reply.conditions_hash(), "");
    } else {
      EXPECT_TRUE(identical(decoded(reply), expected.at(name)));
      EXPECT_EQ(
          server.metric("pixeltrack_conditions_info{hash=\"" + reply.conditions_hash() + "\",name=\"" + name + "\"}"),
          1);
    }
  }
  EXPECT_EQ(server.metric(events_series("no_conditions")), 2);
}

TEST_F(TwoSets, TheLogNamesTheSetWhoseFactorsSaturateThePixels) {
  write_file(folder / "new" / "calibration.toml", "layer0_factor = 2500\nlayer0_offset = 0\nfactor = 2200\noffset = 0");
  ServerProcess server("", entry("old", "last_run = 1") + entry("new", "first_run = 2"));
  RawCall stream(server.address(), kStreamMethod);
  for (const int run : {1, 2}) {
    request.set_run(run);
    EXPECT_EQ(stream.ask(request).status(), v1::STATUS_OK);
  }
  wait_until("it has warned", [&] { return server.process().err().find("pixels saturate") != std::string::npos; });
  EXPECT_THAT(server.process().err(), AllOf(HasSubstr("the conditions `new`"), Not(HasSubstr("the conditions `old`"))));
}

TEST_F(TwoSets, TheRequestChoosesAPreset) {
  write_file(folder / "four.toml", "reconstruction.quadruplets = true");
  const ServerProcess server(folder / "old",
                             "[[presets]]\nname = 'four'\nfile = '" + (folder / "four.toml").string() + "'");
  Settings quadruplets = cpu_settings();
  quadruplets.reconstruction.quadruplets = true;
  RawCall stream(server.address(), kStreamMethod);

  request.set_preset("four");
  EXPECT_TRUE(identical(decoded(stream.ask(request)), Engine(nominal(), quadruplets)(raw, {})));
  request.set_preset("five");
  EXPECT_EQ(stream.ask(request).status(), v1::STATUS_INVALID);
  request.clear_preset();
  EXPECT_TRUE(identical(decoded(stream.ask(request)), expected.at("old")));

  grpc::ClientContext context;
  v1::GetInfoReply info;
  ASSERT_TRUE(v1::Reconstruction::Stub(open_channel(server.address())).GetInfo(&context, {}, &info).ok());
  EXPECT_THAT(info.presets(), testing::ElementsAre("pixeltrack", "four"));
}

TEST_F(TwoSets, AReloadAddsChangesAndRemovesPresetsAndNamesWhatNeedsARestart) {
  const std::string preset = "[[presets]]\nname = 'mine'\nfile = '" + (folder / "mine.toml").string() + "'";
  const std::string four_hits = "reconstruction.quadruplets = true\n";
  Settings settings = cpu_settings();
  settings.reconstruction.quadruplets = true;
  const Result quadruplets = Engine(nominal(), settings)(raw, {});
  ASSERT_FALSE(quadruplets == expected.at("old"));
  ServerProcess server(folder / "old");
  RawCall stream(server.address(), kStreamMethod);
  const auto reload = [&](const std::string& text, const std::string& of_preset) {
    write_file(server.settings_file(), text);
    write_file(folder / "mine.toml", of_preset);
    return server.reload().status;
  };
  const auto result_of = [&](const char* name) {
    request.set_preset(name);
    return decoded(stream.ask(request));
  };

  EXPECT_EQ(reload(preset, four_hits), 0);
  EXPECT_TRUE(identical(result_of("mine"), quadruplets));
  EXPECT_TRUE(identical(result_of(""), expected.at("old")));
  EXPECT_EQ(reload(four_hits + preset, "reconstruction.quintuplets = true"), 1);
  EXPECT_TRUE(identical(result_of(""), expected.at("old")));
  EXPECT_EQ(reload(four_hits + preset, ""), 0);
  EXPECT_TRUE(identical(result_of("mine"), expected.at("old")));
  EXPECT_TRUE(identical(result_of(""), quadruplets));
  EXPECT_THAT(server.process().err(), Not(HasSubstr("need a restart")));

  EXPECT_EQ(reload("limits.hits = 5\nserver.max_streams = 7", ""), 0);
  EXPECT_EQ(result_of("mine").status, Status::kInvalid);
  EXPECT_TRUE(identical(result_of(""), expected.at("old")));
  EXPECT_THAT(server.process().err(), testing::ContainsRegex("need a restart: [a-z_.]+, [a-z_.]+\n"));
  EXPECT_THAT(server.process().err(), AllOf(HasSubstr("limits.hits"), HasSubstr("server.max_streams")));
  EXPECT_EQ(server.metric(R"(nv_inference_exec_count{model="mine",version="1"})"), 2);
  EXPECT_EQ(server.metric(R"(nv_inference_exec_count{model="pixeltrack",version="1"})"), 4);
}

TEST_F(TwoSets, ReloadsUnderLoadLoseNothingAndNeverMixSets) {
  ASSERT_FALSE(expected.at("old") == expected.at("new"));
  for (const char* backend : {"cpu", "checked"}) {
    SCOPED_TRACE(backend);
    ServerProcess server("", entry("old"), {"--backend", backend, "--threads", "2"});
    RawCall stream(server.address(), kStreamMethod);
    std::set<std::uint64_t> unanswered;
    std::map<std::string, std::string> hashes;
    const auto receive = [&] {
      const v1::ReconstructReply reply = stream.read_reply();
      EXPECT_EQ(unanswered.erase(reply.id()), 1);
      EXPECT_TRUE(identical(decoded(reply), expected.at(reply.conditions())));
      EXPECT_EQ(hashes.emplace(reply.conditions(), reply.conditions_hash()).first->second, reply.conditions_hash());
      return reply.conditions();
    };
    const auto fill_window = [&] {
      while (unanswered.size() < 8) {
        request.set_id(request.id() + 1);
        unanswered.insert(request.id());
        stream.write(request.SerializeAsString());
      }
    };
    const auto reloads = [&](const std::string& outcome) {
      return server.metric("pixeltrack_reloads_total{outcome=\"" + outcome + "\"}");
    };

    int done = 0;
    for (const auto& [asked, served] : {std::pair{"new", "new"}, {"corrupt", "new"}, {"old", "old"}}) {
      fill_window();
      write_file(server.settings_file(), entry(asked));
      server.process().signal(SIGHUP);
      ++done;
      wait_until("it has reloaded", [&] {
        receive();
        fill_window();
        return reloads("ok") + reloads("refused") == done;
      });
      while (!unanswered.empty()) receive();
      fill_window();
      EXPECT_EQ(receive(), served);
    }
    while (!unanswered.empty()) receive();

    EXPECT_NE(hashes.at("old"), hashes.at("new"));
    EXPECT_EQ(reloads("refused"), 1);
    EXPECT_THAT(server.process().err(), testing::ContainsRegex("refused a reload.*gain.bin"));
    EXPECT_THAT(scrape(server.metrics_port()), AllOf(HasSubstr("name=\"old\""), Not(HasSubstr("name=\"new\""))));
  }
}

TEST_F(TwoSets, ALinkThatIsTurnedDuringAReloadGivesARefusalAndNoMixture) {
  namespace fs = std::filesystem;
  const auto turn_to = [&](const char* release) {
    fs::create_symlink(release, folder / "turned");
    fs::rename(folder / "turned", folder / "current");
  };
  // The link leads to two sets. Between them the reload waits in a third, one of whose files is a pipe.
  for (const char* release : {"old", "new"}) {
    for (const char* set : {"early", "late"})
      write_conditions(folder / release / set, read_conditions(folder / release));
  }
  turn_to("old");
  const auto set = [&](const std::string& name, const fs::path& path, const std::string& range) {
    return "[[conditions]]\nname = '" + name + "'\nfolder = '" + (folder / path).string() + "'\n" + range + "\n";
  };
  ServerProcess server("", set("early", "current/early", "last_run = 9") +
                               set("between", "old", "first_run = 10\nlast_run = 19") +
                               set("late", "current/late", "first_run = 20"));
  const fs::path pipe = folder / "old/beamspot.bin";
  const std::string beam_spot = read_file(pipe);
  fs::remove(pipe);
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);

  server.process().signal(SIGHUP);
  {
    std::ofstream writer(pipe);  // opens once the server reads
    turn_to("new");
    writer << beam_spot;
  }

  server.wait_for(R"(pixeltrack_reloads_total{outcome="refused"})", 1);
  EXPECT_THAT(server.process().err(), HasSubstr("current: it changed while"));
  request.set_run(20);
  EXPECT_TRUE(identical(decoded(RawCall(server.address(), kUnaryMethod).ask(request)), expected.at("old")));
}

}  // namespace
}  // namespace pixeltrack::test
