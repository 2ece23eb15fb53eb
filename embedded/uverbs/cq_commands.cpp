// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/handlers.hpp"
#include "embedded/uverbs/lowered_limits.hpp"

namespace ndv::uverbs {
namespace {

u32 granted_entries(u32 fitting) {
  return std::min<u64>(fitting, device_limits().max_cqe);
}

}  // namespace

void create_comp_channel(const Command& command) {
  auto response = command.response<ib_uverbs_create_comp_channel_resp>();
  command.request<ib_uverbs_create_comp_channel>();
  response.fd = command.context().create_channel();
  command.respond(response);
}

void create_cq(const Command& command) {
  auto response = command.response<ib_uverbs_create_cq_resp>();
  const auto request = command.request<ib_uverbs_create_cq>();
  if (request.comp_vector >= kCompletionVectors) {
    refuse(EINVAL, "comp_vector %u is over the limit of %u", request.comp_vector,
           kCompletionVectors - 1);
  }
  require_within("cqe", request.cqe, device_limits().max_cqe);
  Context& context = command.context();
  host::Observer* observer = context.device().observer();
  const auto channel = request.comp_channel >= 0 ? context.channel(request.comp_channel) : nullptr;
  const auto driver_request = command.driver_request<ndv_cq_request>();
  auto driver_response = command.driver_response<ndv_cq_response>();

  auto object =
      std::make_unique<Cq>(context.async_events(), channel, request.user_handle, observer);
  ndv_cq*& cq = object->cq;
  ndv_cq_attr attr{.owner = object->as_owner(), .cqe = request.cqe, .notifies = channel != nullptr};
  response.cq_handle = context.objects().add(std::move(object), [&] {
    return ndv_cq_create(context.engine(), &attr, &driver_request, &driver_response, &cq);
  });
  response.cqe = granted_entries(attr.cqe);
  context.objects().get<Cq>(response.cq_handle).entries = response.cqe;
  if (observer != nullptr) {
    observer->cq_created(request.user_handle);
  }
  command.respond(response);
  command.respond_as_driver(driver_response);
}

void resize_cq(const Command& command) {
  auto response = command.response<ib_uverbs_resize_cq_resp>();
  const auto request = command.request<ib_uverbs_resize_cq>();
  Cq& cq = command.objects().get<Cq>(request.cq_handle);
  const auto driver_request = command.driver_request<ndv_resize_request>();
  auto driver_response = command.driver_response<ndv_resize_response>();

  require_within("cqe", request.cqe, device_limits().max_cqe);
  response.cqe = request.cqe;
  require_success(ndv_cq_resize(cq.cq, &response.cqe, &driver_request, &driver_response));
  cq.entries = response.cqe = granted_entries(response.cqe);
  command.respond(response);
  command.respond_as_driver(driver_response);
}

void destroy_cq(const Command& command) {
  auto response = command.response<ib_uverbs_destroy_cq_resp>();
  const auto cq = command.objects().destroy<Cq>(command.request<ib_uverbs_destroy_cq>().cq_handle);
  response.comp_events_reported = cq->completions.withdraw();
  response.async_events_reported = cq->events.withdraw();
  command.respond(response);
}

}  // namespace ndv::uverbs
