/* The records of tasks and processes in a snapshot. */
#pragma once

#include "kernel/snapshot.h"
#include "kernel/task.h"

void process_save(struct snapshot *snapshot, struct process *process);

/* Publishes the process and its tasks, which have no host thread or fiber yet. */
struct process *process_load(struct snapshot *snapshot, struct scope *scope);
