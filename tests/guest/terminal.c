/* Pseudo-terminals: the line discipline, hang-ups and job control. Each test leads a session. */
#include <termios.h>

#include "tests/guest/readiness.h"

static int master, slave;

static void open_pty(void)
{
	master = (int)CHECK_OK(posix_openpt(O_RDWR | O_NOCTTY));
	CHECK_OK(unlockpt(master));
	slave = (int)CHECK_OK(open(ptsname(master), O_RDWR | O_NOCTTY));
}

static void open_controlling_pty(void)
{
	open_pty();
	CHECK_OK(ioctl(slave, TIOCSCTTY, 0));
}

static void change_local_modes(tcflag_t on, tcflag_t off)
{
	struct termios settings;

	CHECK_OK(tcgetattr(slave, &settings));
	settings.c_lflag = (settings.c_lflag | on) & ~off;
	CHECK_OK(tcsetattr(slave, TCSANOW, &settings));
}

static void make_raw(cc_t minimum, cc_t time)
{
	struct termios settings;

	CHECK_OK(tcgetattr(slave, &settings));
	cfmakeraw(&settings);
	settings.c_cc[VMIN] = minimum;
	settings.c_cc[VTIME] = time;
	CHECK_OK(tcsetattr(slave, TCSANOW, &settings));
}

/* Linux passes bytes on from a worker, so they may come in pieces. */
static void expect_screen(const char *wanted)
{
	char seen[256] = "";

	for (size_t length = 0; length < strlen(wanted);) {
		CHECK_EQ(poll(&(struct pollfd){ master, POLLIN, 0 }, 1, PATIENCE_MS), 1);
		length += CHECK_OK(read(master, seen + length, sizeof(seen) - 1 - length));
	}
	CHECK_STR(seen, wanted);
}

static pid_t fork_background(void)
{
	pid_t child = fork();

	if (child == 0)
		CHECK_OK(setpgid(0, 0));
	return child;
}

static void expect_stop(pid_t child, int signo)
{
	int status;

	CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	CHECK(WIFSTOPPED(status));
	CHECK_EQ(WSTOPSIG(status), signo);
}

TEST(slave_is_locked_named_and_removed)
{
	struct stat status;

	master = (int)CHECK_OK(posix_openpt(O_RDWR));

	const char *name = strdupa(ptsname(master));

	CHECK_ERRNO(open(name, O_RDWR | O_NOCTTY), EIO);
	CHECK_OK(unlockpt(master));
	slave = (int)CHECK_OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
	CHECK_STR(ttyname(slave), name);
	CHECK_OK(chmod(name, 0640));
	CHECK_OK(fstat(slave, &status));
	CHECK_EQ(status.st_mode, S_IFCHR | 0640);
	close(master);
	CHECK_ERRNO(stat(name, &status), ENOENT);
	CHECK_OK(fstat(slave, &status));
}

TEST(lines_are_edited_and_echoed)
{
	static const struct {
		const char *typed, *line, *echo;
	} cases[] = {
		{ "hi\r", "hi\n", "hi\r\n" },
		{ "ab\177c\n", "ac\n", "ab\b \bc\r\n" },
		{ "\177a\n", "a\n", "a\r\n" },
		{ "ab\025c\n", "c\n", "ab\b \b\b \bc\r\n" },
		{ "a b \027c\n", "a c\n", "a b \b \b\b \bc\r\n" },
		{ "\001\177\n", "\n", "^A\b \b\b \b\r\n" },
		{ "abc\t\177\n", "abc\n", "abc\t\b\b\b\b\b\r\n" },
		{ "\026\003\n", "\003\n", "^\b^C\r\n" },
		{ "ab\022\n", "ab\n", "ab^R\r\nab\r\n" },
		{ "ab\004", "ab", "ab" },
		{ "\004", "", "" },
	};

	open_pty();
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		put_text(master, cases[i].typed);
		CHECK_STR(next_text(slave), cases[i].line);
		expect_screen(cases[i].echo);
	}
}

TEST(one_line_for_each_read)
{
	char byte;

	open_pty();
	put_text(master, "one\ntwo\nthr");
	expect_screen("one\r\ntwo\r\nthr");
	CHECK_EQ(queued_bytes(slave), 8);
	CHECK_EQ(read(slave, &byte, 1), 1);
	CHECK_STR(next_text(slave), "ne\n");
	CHECK_STR(next_text(slave), "two\n");
	CHECK_EQ(ready_now(slave), POLLOUT);
	change_local_modes(0, ICANON);
	CHECK_STR(next_text(slave), "thr");
}

TEST(overlong_line_is_cut_and_can_be_ended)
{
	char line[5001] = "";

	open_pty();
	change_local_modes(0, ECHO);
	put_text(master, memset(line, 'x', sizeof(line) - 1));
	put_text(master, "\n");
	CHECK_EQ(read(slave, line, sizeof(line)), 4096);
	CHECK_EQ(line[4095], '\n');
}

TEST(raw_input_beyond_one_buffer_arrives_whole)
{
	static char sent[200000], got[sizeof(sent)];

	open_pty();
	make_raw(1, 0);
	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = (char)(i % 253);
	if (fork() == 0)
		_exit(write(master, sent, sizeof(sent)) != sizeof(sent));
	for (size_t at = 0; at < sizeof(got);)
		at += CHECK_OK(read(slave, got + at, sizeof(got) - at));
	CHECK(memcmp(sent, got, sizeof(sent)) == 0);
}

TEST(minimum_and_time)
{
	open_pty();
	make_raw(0, 0);
	CHECK_STR(next_text(slave), "");
	make_raw(0, 1);
	CHECK_STR(next_text(slave), "");
	make_raw(3, 0);
	put_text(master, "ab");
	CHECK_EQ(ready_now(slave), POLLOUT);
	make_raw(3, 1);
	CHECK_STR(next_text(slave), "ab");
}

TEST(only_privilege_can_fix_settings)
{
	struct termios fixed = { .c_lflag = ECHO };
	int on = 1;

	open_pty();
	CHECK_OK(ioctl(slave, TIOCGLCKTRMIOS, &fixed));
	CHECK_EQ(fixed.c_lflag, 0);
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(ioctl(slave, TIOCSLCKTRMIOS, &fixed), EPERM);
	CHECK_OK(ioctl(slave, TIOCSSOFTCAR, &on));
	CHECK_OK(tcgetattr(slave, &fixed));
	CHECK(fixed.c_cflag & CLOCAL);
}

TEST(output_is_processed)
{
	struct termios settings;

	open_pty();
	CHECK_OK(tcgetattr(master, &settings));
	settings.c_oflag |= XTABS;
	CHECK_OK(tcsetattr(master, TCSADRAIN, &settings));
	put_text(slave, "ab\tc\n");
	expect_screen("ab      c\r\n");
}

TEST(flow_control_and_packet_mode)
{
	int on = 1;

	open_pty();
	CHECK_OK(ioctl(master, TIOCPKT, &on));
	CHECK_OK(fcntl(slave, F_SETFL, O_NONBLOCK));
	put_text(master, "\023");
	expect_screen((char[]){ TIOCPKT_STOP, 0 });
	CHECK_ERRNO(write(slave, "x", 1), EAGAIN);
	put_text(master, "\021");
	expect_screen((char[]){ TIOCPKT_START, 0 });
	put_text(slave, "x");
	CHECK_STR(next_text(master) + 1, "x");
}

TEST(master_outlives_the_slave)
{
	char byte;

	open_pty();
	put_text(slave, "bye");
	close(slave);
	expect_screen("bye");
	CHECK_EQ(ready_now(master), POLLOUT | POLLHUP);
	CHECK_ERRNO(read(master, &byte, 1), EIO);
	CHECK_OK(open(ptsname(master), O_RDWR | O_NOCTTY));
	CHECK_EQ(ready_now(master), POLLOUT);
}

TEST(closing_the_master_hangs_up)
{
	hold_signal(SIGHUP);
	open_controlling_pty();
	close(master);
	await_signal(SIGHUP);
	CHECK_STR(next_text(slave), "");
	CHECK_ERRNO(write(slave, "x", 1), EIO);
	CHECK(ready_now(slave) & POLLHUP);
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
}

TEST(leader_takes_the_first_terminal_it_opens)
{
	hold_signal(SIGHUP);
	open_pty();
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
	CHECK_ERRNO(tcgetpgrp(slave), ENOTTY);
	CHECK_OK(open(ptsname(master), O_RDWR));
	CHECK_EQ(tcgetpgrp(slave), getpid());
	CHECK_EQ(tcgetsid(master), getpid());
	put_text((int)CHECK_OK(open("/dev/tty", O_WRONLY)), "hi");
	expect_screen("hi");

	pid_t child = fork();

	if (child == 0) {
		CHECK_OK(setsid());
		CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
		CHECK_ERRNO(ioctl(slave, TIOCSCTTY, 0), EPERM);
		_exit(0);
	}
	CHECK_EQ(child_status(child), 0);
	CHECK_OK(ioctl(slave, TIOCNOTTY));
	await_signal(SIGHUP);
	CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
}

TEST(keys_and_resizing_signal_the_foreground)
{
	static const int signals[] = { SIGINT, SIGQUIT, SIGTSTP };

	hold_signal(SIGHUP);
	hold_signal(SIGWINCH);
	open_controlling_pty();
	CHECK_OK(ioctl(master, TIOCSWINSZ, &(struct winsize){ 30, 90, 0, 0 }));
	await_signal(SIGWINCH);
	for (int i = 0; i < 3; i++) {
		hold_signal(signals[i]);
		put_text(master, (char[]){ 'x', "\003\034\032"[i], 0 });
		CHECK_EQ(await_signal(signals[i]).si_code, SI_KERNEL);
	}
	put_text(master, "\n");
	CHECK_STR(next_text(slave), "\n");
}

TEST(background_reader_stops_until_it_is_brought_forward)
{
	hold_signal(SIGHUP);
	open_controlling_pty();

	pid_t child = fork_background();

	if (child == 0)
		_exit(strcmp(next_text(slave), "go\n") != 0);
	expect_stop(child, SIGTTIN);
	CHECK_OK(tcsetpgrp(slave, child));
	put_text(master, "go\n");
	kill(child, SIGCONT);
	CHECK_EQ(child_status(child), 0);

	/* The leader's own group is orphaned, so it cannot be stopped. */
	CHECK_ERRNO(tcsetpgrp(slave, getpid()), ENOTTY);
	hold_signal(SIGTTOU);
	CHECK_OK(tcsetpgrp(slave, getpid()));
}

TEST(background_writer_stops_only_with_tostop)
{
	hold_signal(SIGHUP);
	open_controlling_pty();

	pid_t child = fork_background();

	if (child == 0) {
		hold_signal(SIGTTIN);
		CHECK_ERRNO(read(slave, &child, 1), EIO);
		put_text(slave, "free");
		_exit(0);
	}
	CHECK_EQ(child_status(child), 0);
	change_local_modes(TOSTOP, 0);
	if (!(child = fork_background()))
		_exit((int)write(slave, "x", 1));
	expect_stop(child, SIGTTOU);
	kill(child, SIGKILL);
}

TEST(exit_of_the_leader_hangs_up_the_foreground)
{
	hold_signal(SIGHUP);
	open_pty();

	pid_t leader = fork();

	if (leader == 0) {
		CHECK_OK(setsid());
		CHECK_OK(ioctl(slave, TIOCSCTTY, 0));
		if (fork() == 0) {
			await_signal(SIGHUP);
			put_text(slave, "hung up");
		}
		_exit(0);
	}
	CHECK_EQ(child_status(leader), 0);
	expect_screen("hung up");
	CHECK_OK(ioctl(slave, TIOCSCTTY, 0));
}

TEST(endless_typing_yields_to_a_signal)
{
	size_t size = 1 << 30;
	char *keys = calloc(1, size);

	open_pty();

	pid_t child = fork();

	if (child == 0)
		_exit(write(master, keys, size) < 0);
	CHECK_EQ(poll(&(struct pollfd){ master, POLLIN, 0 }, 1, PATIENCE_MS), 1);
	kill(child, SIGKILL);
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}
