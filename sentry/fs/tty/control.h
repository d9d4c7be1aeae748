/* Controlling terminals and job control.
 *
 * A session and its terminal point to each other, and each holds a reference, until the leader
 * exits or gives the terminal up. A process is controlled by it if `has_terminal` is set. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct file;
struct pid;
struct process;
struct task;
struct tty;

/* Borrows the process's controlling terminal, or returns NULL. */
struct tty *tty_of_process(const struct process *process);

/* For /proc/PID/stat: the terminal's device number, or 0; its foreground group, or NULL. */
dev_t tty_device_of_process(const struct process *process);
struct pid *tty_foreground_of_process(const struct process *process);

/* The opener of /dev/tty. */
int tty_open_controlling(struct file *file, struct task *task);

/* Makes `tty` the terminal of the leader's session; with `steal`, even if it is another's. */
int tty_take_control(struct tty *tty, struct process *leader, bool steal);

/* Only makes the links, in place of any that either side has; for a load. */
void tty_link_session(struct tty *tty, struct pid *session, struct pid *foreground);

/* TIOCNOTTY and TIOCSPGRP. */
int tty_give_up_control(struct tty *tty, struct process *process);
int tty_set_foreground(struct tty *tty, struct task *task, pid_t number);

/* Returns 0 if the task may go on. Otherwise it is in the background: its group is sent `signo`,
 * SIGTTIN or SIGTTOU, and the result is -ERESTARTSYS; or the result is -EIO. */
int tty_check_foreground(struct tty *tty, struct task *task, int signo);

void tty_signal_foreground(struct tty *tty, int signo);

/* The master has closed. */
void tty_hang_up_session(struct tty *tty);

/* A session's leader has exited. */
void tty_end_session(struct process *leader);
