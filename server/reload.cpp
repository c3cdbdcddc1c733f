#include "server/reload.h"

#include <fmt/core.h>

#include <set>
#include <sstream>
#include <string>

#include "engine/catalogue/catalogue.h"
#include "engine/settings/settings_file.h"
#include "engine/system/memory_cap.h"
#include "server/grpc/grpc_server.h"
#include "server/log.h"

namespace pixeltrack {
namespace {

Settings take_reloadable(Settings in_force, const Settings& wanted) {
  in_force.conditions = wanted.conditions;
  in_force.reconstruction = wanted.reconstruction;
  in_force.presets = wanted.presets;
  in_force.server.tls_cert = wanted.server.tls_cert;
  in_force.server.tls_key = wanted.server.tls_key;
  in_force.server.tls_client_ca = wanted.server.tls_client_ca;
  in_force.server.token_file = wanted.server.token_file;
  return in_force;
}

/// Stamps the files that the settings name, but for the conditions, which the dispatcher stamps.
void stamp_named_files(const Settings& settings, FileStamps& stamps) {
  const ServerSettings& server = settings.server;
  std::set<std::string> files = {server.tls_cert, server.tls_key, server.tls_client_ca, server.token_file,
                                 settings.reconstruction.weights_file};
  for (const Preset& preset : settings.presets) files.insert({preset.file, preset.reconstruction.weights_file});
  files.erase("");
  for (const std::string& file : files) stamps.add(file);
}

/// The keys whose values differ, with commas between them.
std::string differing_keys(const Settings& first, const Settings& second) {
  const std::string lines_of_first = "\n" + format_settings(first);
  std::istringstream lines(format_settings(second));
  std::string keys;
  for (std::string line; std::getline(lines, line);) {
    if (lines_of_first.find("\n" + line + "\n") != std::string::npos) continue;
    keys += (keys.empty() ? "" : ", ") + line.substr(0, line.find(" = "));
  }
  return keys;
}

}  // namespace

bool reload(GrpcServer& server, const SettingsReader& read_again) {
  try {
    FileStamps stamps;
    // A file must be stamped before it is read, but only a first reading tells which files there are.
    stamp_named_files(read_again(stamps), stamps);
    const Settings wanted = read_again(stamps);
    const Settings taken = take_reloadable(server.settings(), wanted);
    const Access access(taken.server, server.address());
    server.reload(taken, access, stamps);
    log_conditions(server);
    const std::string left = differing_keys(taken, wanted);
    log(Level::kInfo, fmt::format("reloaded the conditions and presets, and serves {}{}", access.describe(),
                                  left.empty() ? "" : "; these changed settings need a restart: " + left));
    return true;
  } catch (const std::exception& error) {
    log(Level::kError, fmt::format("refused a reload, and keeps what it had: {}", explain_error(error)));
    return false;
  }
}

void log_conditions(const GrpcServer& server) {
  for (const ConditionsSet& set : server.conditions()) {
    log(Level::kInfo, fmt::format("conditions {} ({}) from {}, for {}", set.name, set.hash, set.folder, set.covers));
  }
}

}  // namespace pixeltrack
