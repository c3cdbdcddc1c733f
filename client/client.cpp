#include "pixeltrack/client.h"

#include <set>
#include <utility>

#include "client/inquiry.h"
#include "client/sender.h"

namespace pixeltrack {

namespace {

/// Leaves out the servers that have not answered. Throws `Error` if that is all of them.
template <class Reply>
std::vector<client::Answer<Reply>> with_replies(std::vector<client::Answer<Reply>> answers) {
  std::vector<client::Problem> problems;
  for (const client::Answer<Reply>& answer : answers) {
    if (!answer.reply) problems.push_back({answer.server, answer.error});
  }
  std::erase_if(answers, [](const client::Answer<Reply>& answer) { return !answer.reply; });
  if (answers.empty()) throw Error(client::no_answer(problems));
  return answers;
}

}  // namespace

struct Client::State {
  Options options;
  client::Sender sender;
};

Client::Client(const Options& options) : state_(new State{options, client::Sender(options, client::resolve_host)}) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

void Client::wait_for_server() {
  state_->sender.wait_for_server();
}

std::vector<Client::Info> Client::info() const {
  const auto list = [](const auto& names) { return std::vector<std::string>(names.begin(), names.end()); };
  std::vector<Info> servers;
  for (const auto& answer : with_replies(client::ask_for_info(state_->options))) {
    const v1::GetInfoReply& info = *answer.reply;
    servers.push_back({answer.server, info.version(), info.backend(), info.device(), info.threads(),
                       info.max_events_per_stream(), info.max_request_bytes(), info.settings(), list(info.presets()),
                       list(info.inputs()), list(info.options()), list(info.detectors())});
  }
  return servers;
}

std::vector<std::uint32_t> Client::feds_for(const Request& request) const {
  // Servers whose conditions differ may need different FEDs, and the event may go to any of them.
  std::set<std::uint32_t> feds;
  for (const auto& answer : with_replies(client::ask_for_feds(state_->options, request)))
    feds.insert(answer.reply->feds().begin(), answer.reply->feds().end());
  return {feds.begin(), feds.end()};
}

void Client::submit(const Request& request, Callback done) {
  state_->sender.submit(request, std::move(done));
}

std::future<Client::Reply> Client::submit(const Request& request) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> future = promise->get_future();
  submit(request, [promise](Reply& reply) { promise->set_value(std::move(reply)); });
  return future;
}

void Client::wait() {
  state_->sender.wait();
}

}  // namespace pixeltrack
