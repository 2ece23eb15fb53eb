// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The opcode of a failed completion is used, although only its wr_id tells what it was. */
#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
		struct ibv_wc flushed;

		post_receive(buffer, 8);
		MUST(ibv_modify_qp(qp, &error, IBV_QP_STATE) == 0);
		flushed = next_completion();
		MUST(fixed ? flushed.wr_id == 1 : flushed.opcode == IBV_WC_RECV);
	}
	return finish();
}
