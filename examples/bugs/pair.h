/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the examples share: a client and a server, each a process with one RC QP and one region. */
#ifndef PAIR_H
#define PAIR_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_SIZE 65536

#define MUST(condition) ((condition) ? (void)0 : fail(#condition))

struct address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t rkey;
	uint64_t buffer;
};

/* Whether the program was given --fixed. */
extern bool fixed;
extern struct ibv_context *context;
extern struct ibv_comp_channel *channel;
extern struct ibv_pd *pd;
extern struct ibv_cq *cq;
extern struct ibv_qp *qp;
extern struct ibv_mr *mr;
extern char *buffer;
extern struct address peer;

/* An example may change these before open_end(), and the next before connect_end(). */
extern int cq_entries;
extern int region_access;
extern struct ibv_qp_attr settings;

/* Returns true in the client, and false in the server. */
bool start(int argc, char **argv);
void open_end(void);
void connect_end(void);
/* All three of them. */
bool start_connected(int argc, char **argv);
/* Returns once the other process has called it too. They meet over a socket. */
void meet(void);
/* Meets, and returns the exit status. */
int finish(void);
__attribute__((noreturn)) void fail(const char *expectation);

/* These use the key of `mr`, and count their calls for the wr_id. `offset` is the peer's. */
int post(enum ibv_wr_opcode opcode, void *bytes, uint32_t length, uint32_t offset, int flags);
void post_receive(void *bytes, uint32_t length);
struct ibv_wc next_completion(void);
/* The next completion, which must be a success. */
struct ibv_wc complete(void);

#endif
