// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Answers to ibacm's clients. Each is ready at once, since nothing has to be asked of the network.
#pragma once

#include "providers/acm/contexts.hpp"

namespace ndv::acm {

// The destination is a name, an IP address, or a partial path with a GID or LID.
acm_msg resolve(Endpoint& source, const acm_msg& request);
// The request is a partial path that a subnet administrator would be asked to complete.
acm_msg query(Endpoint& source, const acm_msg& request);
acm_msg refuse(Endpoint& source, const acm_msg& request, uint8_t status);

}  // namespace ndv::acm
