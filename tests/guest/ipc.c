/* System V IPC and POSIX message queues. */
#include "harness.h"

#include <mqueue.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

struct note {
	long type;
	char text[8];
};

TEST(messages_are_chosen_by_type)
{
	int id = CHECK_OK(msgget(IPC_PRIVATE, 0600));
	struct note note = { .text = "text" };

	for (note.type = 3; note.type > 0; note.type--)
		CHECK_OK(msgsnd(id, &note, 5, 0));
	CHECK_ERRNO(msgrcv(id, &note, 2, 0, 0), E2BIG);
	CHECK_EQ(msgrcv(id, &note, 8, -2, 0), 5);
	CHECK_EQ(note.type, 1);
	CHECK_EQ(msgrcv(id, &note, 2, 3, MSG_EXCEPT | MSG_NOERROR), 2);
	CHECK_EQ(note.type, 2);
	CHECK_ERRNO(msgrcv(id, &note, 8, 2, IPC_NOWAIT), ENOMSG);
	CHECK_OK(msgctl(id, IPC_RMID, NULL));
}

TEST(removal_wakes_a_receiver)
{
	int id = CHECK_OK(msgget(IPC_PRIVATE, 0600));
	pid_t child = CHECK_OK(fork());
	struct note note;

	if (child == 0)
		_exit(msgrcv(id, &note, 8, 0, 0) < 0 ? errno : 0);
	wait_until_asleep(child);
	CHECK_OK(msgctl(id, IPC_RMID, NULL));
	CHECK_EQ(child_status(child), EIDRM);
}

TEST(keys_and_modes_are_checked)
{
	key_t key = ftok(".", 1);
	int id = CHECK_OK(msgget(key, IPC_CREAT | IPC_EXCL | 0600));

	CHECK_ERRNO(msgget(key, IPC_CREAT | IPC_EXCL), EEXIST);
	CHECK_OK(seteuid(1000));
	CHECK_ERRNO(msgget(key, 0400), EACCES);
	CHECK_ERRNO(msgctl(id, IPC_RMID, NULL), EPERM);
	CHECK_OK(seteuid(0));
	CHECK_OK(msgctl(id, IPC_RMID, NULL));
	CHECK_ERRNO(msgget(key, 0), ENOENT);
}

TEST(semaphore_operations_are_all_or_none)
{
	int id = CHECK_OK(semget(IPC_PRIVATE, 2, 0600));
	struct sembuf both[] = { { 0, 1, 0 }, { 1, -1, 0 } };

	CHECK_ERRNO(semtimedop(id, both, 2, &(struct timespec){ .tv_nsec = 1000 }), EAGAIN);
	CHECK_EQ(semctl(id, 0, GETVAL), 0);
	CHECK_ERRNO(semop(id, &((struct sembuf){ 2, 1, 0 }), 1), EFBIG);
	CHECK_ERRNO(semctl(id, 0, SETVAL, 40000), ERANGE);
	CHECK_OK(semctl(id, 0, IPC_RMID));
}

TEST(a_brief_zero_is_seen_and_exit_undoes)
{
	int id = CHECK_OK(semget(IPC_PRIVATE, 2, 0600));
	struct sembuf wait_and_take[] = { { 0, 0, 0 }, { 1, 5, SEM_UNDO } };

	CHECK_OK(semctl(id, 0, SETVAL, 1));
	pid_t child = CHECK_OK(fork());
	if (child == 0)
		_exit(semop(id, wait_and_take, 2) != 0);
	while (semctl(id, 0, GETZCNT) == 0)
		usleep(1000);
	CHECK_OK(semop(id, &((struct sembuf){ 0, -1, 0 }), 1));
	CHECK_OK(semop(id, &((struct sembuf){ 0, 1, 0 }), 1));
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(semctl(id, 1, GETVAL), 0);
	CHECK_EQ(semctl(id, 1, GETPID), child);
	CHECK_OK(semctl(id, 0, IPC_RMID));
}

static long attachments(int id)
{
	struct shmid_ds status;

	return shmctl(id, IPC_STAT, &status) < 0 ? -1 : (long)status.shm_nattch;
}

TEST(leaving_an_undo_list_undoes_it)
{
	int id = CHECK_OK(semget(IPC_PRIVATE, 1, 0600));

	CHECK_OK(semop(id, &((struct sembuf){ 0, 5, SEM_UNDO }), 1));
	CHECK_OK(syscall(SYS_unshare, CLONE_SYSVSEM));
	CHECK_EQ(semctl(id, 0, GETVAL), 0);
	CHECK_OK(semctl(id, 0, IPC_RMID));
}

TEST(a_removed_segment_lasts_until_its_last_detach)
{
	int id = CHECK_OK(shmget(IPC_PRIVATE, 5000, 0600));
	char *writable = shmat(id, NULL, 0), *readable = shmat(id, NULL, SHM_RDONLY);

	CHECK_OK(shmctl(id, IPC_RMID, NULL));
	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		writable[4999] = 'x';
		_exit((int)attachments(id));
	}
	CHECK_EQ(child_status(child), 4);
	CHECK_EQ(readable[4999], 'x');
	CHECK_ERRNO(mprotect(readable, 4096, PROT_WRITE), EACCES);
	CHECK_ERRNO(shmat(id, writable, 0), EINVAL);
	CHECK_ERRNO(shmdt(writable + 4096), EINVAL);
	CHECK_OK(shmdt(writable));
	CHECK_EQ(attachments(id), 1);
	CHECK_OK(munmap(readable, 5000));
	CHECK_ERRNO(attachments(id), EINVAL);
}

static mqd_t queue_new(int flags)
{
	struct mq_attr attributes = { .mq_maxmsg = 2, .mq_msgsize = 8 };
	char name[32];

	snprintf(name, sizeof(name), "/guest-test-%d", getpid());
	mqd_t queue = CHECK_OK(mq_open(name, O_RDWR | O_CREAT | O_EXCL | flags, 0600, &attributes));
	CHECK_OK(mq_unlink(name));
	return queue;
}

TEST(a_queue_serves_by_priority)
{
	struct pollfd ready = { queue_new(O_NONBLOCK), POLLIN | POLLOUT, 0 };
	unsigned priority;
	char text[8];

	CHECK_OK(mq_send(ready.fd, "low", 4, 1));
	CHECK_OK(mq_send(ready.fd, "high", 5, 9));
	CHECK_ERRNO(mq_send(ready.fd, "", 0, 0), EAGAIN);
	CHECK_EQ(poll(&ready, 1, 0), 1);
	CHECK_EQ(ready.revents, POLLIN);
	CHECK_ERRNO(mq_receive(ready.fd, text, 7, NULL), EMSGSIZE);
	CHECK_EQ(mq_receive(ready.fd, text, 8, &priority), 5);
	CHECK_STR(text, "high");
	CHECK_EQ(priority, 9);
}

static void report_notice(union sigval value)
{
	CHECK_EQ(write(value.sival_int, "x", 1), 1);
}

TEST(a_queue_notifies_a_thread)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD,
				  .sigev_notify_function = report_notice };
	mqd_t queue = queue_new(0);
	int told[2];
	char byte;

	CHECK_OK(pipe(told));
	event.sigev_value.sival_int = told[1];
	CHECK_OK(mq_notify(queue, &event));
	CHECK_ERRNO(mq_notify(queue, &event), EBUSY);
	CHECK_OK(mq_send(queue, "", 0, 0));
	CHECK_EQ(read(told[0], &byte, 1), 1);
}
