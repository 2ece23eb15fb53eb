// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An open /dev/infiniband/rdma_cm, which takes the kernel's commands by write().
//
// librdmacm starts by binding an AF_IB address. Since that works, it uses the commands that take
// any family for IP addresses too.
#pragma once

#include "embedded/cm/last_reader.hpp"
#include "embedded/cm/manager.hpp"
#include "embedded/uverbs/file.hpp"

namespace ndv::cm {

class CmFile : public uverbs::File {
 public:
  // Returns the program's descriptor.
  static int open(int flags, uverbs::ShareDevice share_device);
  explicit CmFile(uverbs::ShareDevice share_device) : manager_(share_device) {}
  ~CmFile() override;

  const Node* node() const override { return &kNodes[kCmNode]; }
  void before_close() noexcept override { last_reader_.await(last_reader_.asked_at()); }
  bool write(std::span<const std::byte> bytes) override;
  long wait() override { return channel_.readiness().wait(); }

 private:
  class Command;

  Id& id(uint32_t number) { return manager_->find_id(number, channel_); }
  void create_id(const Command& command);
  void destroy_id(const Command& command);
  bool get_event(const Command& command);
  void write_event(const Command& command);
  void set_option(const Command& command);
  void migrate_id(const Command& command);
  void join_group(const Command& command);
  void query(const Command& command);
  void leave_group(const Command& command);
  void run_on_address(const Command& command);
  void run_on_connection(const Command& command);

  Manager::Share manager_;
  Channel channel_;
  LastReader last_reader_;
};

}  // namespace ndv::cm
