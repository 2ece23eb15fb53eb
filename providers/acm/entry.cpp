// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The table of functions that ibacm calls. No exception leaves them.
#include <endian.h>

#include <algorithm>

#include "providers/acm/resolver.hpp"

namespace ndv::acm {
namespace {

void log_failure(const std::exception& error) {
  acm_write(0, "ndverbs: ERROR - %s\n", error.what());
}

template <typename Call>
int logging_failure(Call call) noexcept {
  try {
    call();
    return 0;
  } catch (const std::exception& error) {
    log_failure(error);
    return -1;
  }
}

int open_device(const acm_device* device, void** context) {
  return logging_failure([&] { *context = new Device(*device); });
}

template <typename Context, typename Parent, typename Description>
int open_context(const Description* description, void* parent, void** context) {
  return logging_failure(
      [&] { *context = new Context(*description, *static_cast<Parent*>(parent)); });
}

template <typename Context>
void close_context(void* context) {
  delete static_cast<Context*>(context);
}

// A client waits until it is answered, so a failure is an answer too.
template <auto kAnswer, auto kRespond>
int serve(void* address, acm_msg* request, uint64_t client) {
  Endpoint& source = static_cast<Address*>(address)->endpoint();
  acm_msg reply{};
  try {
    reply = kAnswer(source, *request);
  } catch (const std::exception& error) {
    log_failure(error);
    reply = refuse(source, *request, ACM_STATUS_ENOTCONN);
  }
  return kRespond(client, &reply);
}

// ibacm passes on only the request to register again, and reopens the port for other changes.
int handle_event(void* port, ibv_event_type /*type*/) {
  return logging_failure([&] { static_cast<Port*>(port)->refresh(); });
}

void query_counters(void* endpoint, uint64_t* values, uint8_t* size) {
  const auto& counters = static_cast<Endpoint*>(endpoint)->counters;
  std::ranges::transform(counters, values, [](uint64_t value) { return htobe64(value); });
  *size = counters.size();
}

acm_provider functions{
    .size = sizeof(acm_provider),
    .version = ACM_PROV_VERSION,
    .name = "ndverbs",
    .open_device = open_device,
    .close_device = close_context<Device>,
    .open_port = open_context<Port, Device>,
    .close_port = close_context<Port>,
    .open_endpoint = open_context<Endpoint, Port>,
    .close_endpoint = close_context<Endpoint>,
    .add_address = open_context<Address, Endpoint>,
    .remove_address = close_context<Address>,
    .resolve = serve<resolve, acm_resolve_response>,
    .query = serve<query, acm_query_response>,
    .handle_event = handle_event,
    .query_perf = query_counters,
};

}  // namespace
}  // namespace ndv::acm

int provider_query(acm_provider** info, uint32_t* version) {
  *info = &ndv::acm::functions;
  *version = ACM_PROV_VERSION;
  return 0;
}
