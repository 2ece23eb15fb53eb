// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device's side of the control socket.
#include <poll.h>

#include <csignal>

#include "embedded/host/device_index.hpp"
#include "embedded/host/mapping.hpp"
#include "embedded/process/process_device.hpp"
#include "fabric/socket.hpp"

namespace ndv {
namespace {

using fabric::control::Order;

// `ndv` sends its request as soon as it has connected.
constexpr int kRequestMilliseconds = 200;

fabric::Descriptor report_file(const uverbs::Report& report) {
  const std::array parts{
      std::as_bytes(std::span(report.qps)), std::as_bytes(std::span(report.regions)),
      std::as_bytes(std::span(report.objects)), std::as_bytes(std::span(report.cm_ids))};
  size_t size = 0;
  for (const auto& part : parts) {
    size += part.size();
  }
  fabric::Descriptor file = host::make_shared_file("ndverbs-report", size);
  for (const auto& part : parts) {
    if (::write(file.get(), part.data(), part.size()) != std::ssize(part)) {
      fabric::fail(ENOSPC, "cannot write a report");
    }
  }
  return file;
}

}  // namespace

void ProcessDevice::admit_caller() {
  const fabric::Descriptor caller = fabric::accept_from(control_.get());
  pollfd request{caller.get(), POLLIN, 0};
  if (caller && ::poll(&request, 1, kRequestMilliseconds) == 1) {
    hear(caller);
  }
}

void ProcessDevice::hear(const fabric::Descriptor& caller) {
  fabric::control::Request request;
  std::array<fabric::Descriptor, fabric::kAttachments> unused;
  if (fabric::receive_message(caller.get(), std::as_writable_bytes(std::span(&request, 1)),
                              unused) != sizeof(request) ||
      request.version != fabric::kVersion) {
    return;
  }
  if (request.order == Order::kReadConditions) {
    follow_conditions(false);
  } else if (request.order == Order::kRemoveDevice && request.subject < shape_.devices) {
    host::DeviceIndex::retire(request.subject);
  } else if (request.order == Order::kCrash && membership().has_crashed(membership().self())) {
    ::kill(::getpid(), SIGKILL);
  }
  fabric::control::Reply reply = describe_process();
  uverbs::Report report;
  for (uverbs::DeviceUser* user : users_) {
    if (request.order == Order::kReport) {
      user->add_to(report);
    } else if (request.order == Order::kRemoveDevice) {
      reply.affected += user->remove(request.subject);
    } else if (request.order == Order::kBreakQp) {
      reply.affected += user->break_qp(request.subject);
    } else if (request.order == Order::kChangeAddress ||
               request.order == Order::kIgnoreDisconnection) {
      reply.affected += user->upset_connection(request);
    }
  }
  reply.qps = report.qps.size();
  reply.regions = report.regions.size();
  reply.objects = report.objects.size();
  reply.cm_ids = report.cm_ids.size();
  fabric::send_message(caller.get(), std::as_bytes(std::span(&reply, 1)),
                       {report_file(report).get()});
}

fabric::control::Reply ProcessDevice::describe_process() {
  fabric::control::Reply reply;
  reply.pid = ::getpid();
  std::string_view(program_invocation_short_name)
      .copy(reply.command.data(), reply.command.size() - 1);
  shape_.netdev.copy(reply.netdev.data(), reply.netdev.size() - 1);
  reply.devices = shape_.devices;
  reply.ports = shape_.ports;
  reply.infiniband = shape_.infiniband ? 1 : 0;
  reply.down_ports = down_ports_;
  reply.unplugged = unplugged_;
  ndv_device_counts(data_path_.engine(), &reply.counts);
  return reply;
}

}  // namespace ndv
