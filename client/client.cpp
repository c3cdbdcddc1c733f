#include "pixeltrack/client.h"

#include <utility>

#include "client/sender.h"

namespace pixeltrack {

struct Client::State {
  client::Sender sender;
};

Client::Client(const Options& options) : state_(new State{client::Sender(options, client::resolve_host)}) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

void Client::wait_for_server() {
  state_->sender.wait_for_server();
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
