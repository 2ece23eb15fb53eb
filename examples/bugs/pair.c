// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pair.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUEUE_DEPTH 16

bool fixed;
struct ibv_context *context;
struct ibv_comp_channel *channel;
struct ibv_pd *pd;
struct ibv_cq *cq;
struct ibv_qp *qp;
struct ibv_mr *mr;
char *buffer;
struct address peer;

int cq_entries = 2 * QUEUE_DEPTH;
int region_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
struct ibv_qp_attr settings = {
	.port_num = 1,
	.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
	.ah_attr = { .is_global = 1, .grh.hop_limit = 1, .port_num = 1 },
	.path_mtu = IBV_MTU_1024,
	.max_rd_atomic = 8,
	.max_dest_rd_atomic = 8,
	.min_rnr_timer = 12,
	.timeout = 14,
	.retry_cnt = 7,
	.rnr_retry = 7,
};

static pid_t server;
static int line;
static uint64_t last_id;

void fail(const char *expectation)
{
	fprintf(stderr, "%s: expected %s\n", server ? "client" : "server", expectation);
	shutdown(line, SHUT_RDWR);
	wait(NULL);
	_exit(1);
}

static void swap(const void *own, void *others, size_t size)
{
	if (send(line, own, size, MSG_NOSIGNAL) < 0 ||
	    recv(line, others, size, MSG_WAITALL) != (ssize_t)size)
		fail("the other process to go on");
}

void meet(void)
{
	char token = 0;

	swap(&token, &token, 1);
}

bool start(int argc, char **argv)
{
	int ends[2];

	fixed = argc == 2 && strcmp(argv[1], "--fixed") == 0;
	if (argc > 1 && !fixed) {
		fprintf(stderr, "usage: %s [--fixed]\n", argv[0]);
		exit(2);
	}
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	server = fork();
	MUST(server >= 0);
	line = ends[server != 0];
	close(ends[server == 0]);
	return server != 0;
}

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	MUST(devices && devices[0]);
	context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	MUST(context);
	pd = ibv_alloc_pd(context);
	channel = ibv_create_comp_channel(context);
	MUST(pd && channel);
	cq = ibv_create_cq(context, cq_entries, NULL, channel, 0);
	MUST(cq);
}

void open_end(void)
{
	struct ibv_qp_init_attr init = { .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct address own;

	open_device();
	buffer =
		mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(buffer != MAP_FAILED);
	mr = ibv_reg_mr(pd, buffer, BUFFER_SIZE, region_access);
	init.send_cq = cq;
	init.recv_cq = cq;
	qp = ibv_create_qp(pd, &init);
	MUST(mr && qp);
	own = (struct address){ .qpn = qp->qp_num, .rkey = mr->rkey, .buffer = (uintptr_t)buffer };
	MUST(ibv_query_gid(context, 1, 0, &own.gid) == 0);
	swap(&own, &peer, sizeof(own));
}

void connect_end(void)
{
	const int to_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	const int to_rtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int to_rts = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
			   IBV_QP_MAX_QP_RD_ATOMIC;

	settings.dest_qp_num = peer.qpn;
	settings.ah_attr.grh.dgid = peer.gid;
	settings.qp_state = IBV_QPS_INIT;
	MUST(ibv_modify_qp(qp, &settings, IBV_QP_STATE | to_init) == 0);
	settings.qp_state = IBV_QPS_RTR;
	MUST(ibv_modify_qp(qp, &settings, IBV_QP_STATE | to_rtr) == 0);
	settings.qp_state = IBV_QPS_RTS;
	MUST(ibv_modify_qp(qp, &settings, IBV_QP_STATE | to_rts) == 0);
	meet();
}

bool start_connected(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	open_end();
	connect_end();
	return is_client;
}

int finish(void)
{
	int status = 0;

	meet();
	MUST(!server || waitpid(server, &status, 0) == server);
	return status != 0;
}

int post(enum ibv_wr_opcode opcode, void *bytes, uint32_t length, uint32_t offset, int flags)
{
	struct ibv_sge element = { (uintptr_t)bytes, length, mr->lkey };
	struct ibv_send_wr request = { .wr_id = ++last_id,
				       .sg_list = &element,
				       .num_sge = 1,
				       .opcode = opcode,
				       .send_flags = flags,
				       .wr.rdma = { peer.buffer + offset, peer.rkey } };
	struct ibv_send_wr *refused;

	return ibv_post_send(qp, &request, &refused);
}

void post_receive(void *bytes, uint32_t length)
{
	struct ibv_sge element = { (uintptr_t)bytes, length, mr->lkey };
	struct ibv_recv_wr request = { .wr_id = ++last_id, .sg_list = &element, .num_sge = 1 };
	struct ibv_recv_wr *refused;

	MUST(ibv_post_recv(qp, &request, &refused) == 0);
}

struct ibv_wc next_completion(void)
{
	struct pollfd hang_up = { line, 0, 0 };
	struct ibv_wc completion;
	int count = 0;

	for (unsigned polls = 1; count == 0; polls++) {
		if (polls % 4096 == 0 && poll(&hang_up, 1, 0) > 0)
			fail("the other process to go on");
		count = ibv_poll_cq(cq, 1, &completion);
	}
	MUST(count == 1);
	return completion;
}

struct ibv_wc complete(void)
{
	const struct ibv_wc completion = next_completion();

	MUST(completion.status == IBV_WC_SUCCESS);
	return completion;
}
