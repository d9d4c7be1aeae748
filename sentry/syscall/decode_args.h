/* The arguments of a call, as fields of its audit record. */
#pragma once

#include "kernel/task.h"
#include "protocol/audit_record.h"
#include "syscall/table.h"

struct decoding {
	struct task *task;
	const struct syscall *row;
	struct audit_record *record;
	bool returned; /* and succeeded, so that its results are there to show */
};

/* Adds "args", and "peer" if one of them is an IP endpoint that the call aims at. */
void decode_arguments(const struct decoding *call);

/* The text of a PATH or STRING argument, which lasts until the next copy; or NULL. */
const char *decode_string(const struct decoding *call, size_t index, size_t *length);

/* The O_* flags of a call of class AUDIT_OPEN. */
uint64_t decode_open_flags(const struct decoding *call);
