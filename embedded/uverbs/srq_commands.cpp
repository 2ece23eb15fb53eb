// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/handlers.hpp"

namespace ndv::uverbs {

void create_srq(const Command& command) {
  auto response = command.response<ib_uverbs_create_srq_resp>();
  const auto request = command.request<ib_uverbs_create_srq>();
  const Pd& pd = command.objects().get<Pd>(request.pd_handle);
  const auto driver_request = command.driver_request<ndv_srq_request>();
  auto driver_response = command.driver_response<ndv_srq_response>();

  auto object = std::make_unique<Srq>(command.context().async_events(), request.user_handle,
                                      command.context().device().observer());
  object->domain = pd.pd;
  Srq& srq = *object;
  ndv_srq_attr attr{request.max_wr, request.max_sge, request.srq_limit};
  response.srq_handle = command.objects().add(std::move(object), [&] {
    return ndv_srq_create(pd.pd, srq.as_owner(), &attr, &driver_request, &driver_response,
                          &srq.srq);
  });
  response.max_wr = attr.max_wr;
  response.max_sge = attr.max_sge;
  command.respond(response);
  command.respond_as_driver(driver_response);
}

void modify_srq(const Command& command) {
  const auto request = command.request<ib_uverbs_modify_srq>();
  const Srq& srq = command.objects().get<Srq>(request.srq_handle);
  const auto driver_request = command.driver_request<ndv_resize_request>();
  auto driver_response = command.driver_response<ndv_resize_response>();

  ndv_srq_attr attr{.max_wr = request.max_wr, .max_sge = 0, .limit = request.srq_limit};
  require_success(
      ndv_srq_modify(srq.srq, &attr, request.attr_mask, &driver_request, &driver_response));
  command.respond_as_driver(driver_response);
}

void query_srq(const Command& command) {
  auto response = command.response<ib_uverbs_query_srq_resp>();
  const auto request = command.request<ib_uverbs_query_srq>();
  ndv_srq_attr attr{};
  ndv_srq_query(command.objects().get<Srq>(request.srq_handle).srq, &attr);
  response.max_wr = attr.max_wr;
  response.max_sge = attr.max_sge;
  response.srq_limit = attr.limit;
  command.respond(response);
}

void destroy_srq(const Command& command) {
  auto response = command.response<ib_uverbs_destroy_srq_resp>();
  const auto request = command.request<ib_uverbs_destroy_srq>();
  response.events_reported = command.objects().destroy<Srq>(request.srq_handle)->events.withdraw();
  command.respond(response);
}

}  // namespace ndv::uverbs
