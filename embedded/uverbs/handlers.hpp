// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The handlers of the ioctl methods and of the commands that UVERBS_METHOD_INVOKE_WRITE carries.
#pragma once

#include "embedded/uverbs/command.hpp"

namespace ndv::uverbs {

using Handler = void (*)(const Command&);

// device_commands.cpp
void get_context(const Command& command);
void open_async_events(const Command& command);
void query_device(const Command& command);
void query_device_ex(const Command& command);
void ring_doorbell(const Command& command);

// port_commands.cpp
void query_port(const Command& command);
void query_port_method(const Command& command);
void query_gid_entry(const Command& command);
void query_gid_table(const Command& command);
void create_ah(const Command& command);
void destroy_ah(const Command& command);
// Checks an address vector, and looks up its source GID.
ndv_path resolve_path(const Context& context, const ib_uverbs_qp_dest& vector);

// memory_commands.cpp
void alloc_pd(const Command& command);
void dealloc_pd(const Command& command);
void reg_mr(const Command& command);
void rereg_mr(const Command& command);
void dereg_mr(const Command& command);
void advise_mr(const Command& command);
void alloc_mw(const Command& command);
void dealloc_mw(const Command& command);

// cq_commands.cpp
inline constexpr u32 kCompletionVectors = 1;
void create_comp_channel(const Command& command);
void create_cq(const Command& command);
void resize_cq(const Command& command);
void destroy_cq(const Command& command);

// qp_commands.cpp
void create_qp(const Command& command);
void modify_qp(const Command& command);
void query_qp(const Command& command);
void destroy_qp(const Command& command);
void attach_mcast(const Command& command);
void detach_mcast(const Command& command);

// srq_commands.cpp
void create_srq(const Command& command);
void modify_srq(const Command& command);
void query_srq(const Command& command);
void destroy_srq(const Command& command);

}  // namespace ndv::uverbs
