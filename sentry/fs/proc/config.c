/* /proc/config.gz: which of Linux's optional features the sentry has, for the programs and test
 * suites that ask there. It is a gzip stream of one block that is stored, not compressed. */
#include "fs/proc/node.h"

#include "platform/native.h"

#define CRC32_POLYNOMIAL 0xedb88320U

static const char features[] = "CONFIG_64BIT=y\n" NATIVE_KERNEL_CONFIG "CONFIG_SMP=y\n"
			       "CONFIG_MMU=y\n"
			       "CONFIG_MULTIUSER=y\n"
			       "CONFIG_IKCONFIG=y\n"
			       "CONFIG_IKCONFIG_PROC=y\n"
			       "CONFIG_ADVISE_SYSCALLS=y\n"
			       "CONFIG_AIO=y\n"
			       "CONFIG_BINFMT_ELF=y\n"
			       "CONFIG_BINFMT_SCRIPT=y\n"
			       "CONFIG_COREDUMP=y\n"
			       "CONFIG_CROSS_MEMORY_ATTACH=y\n"
			       "CONFIG_DNOTIFY=y\n"
			       "CONFIG_ELF_CORE=y\n"
			       "CONFIG_EPOLL=y\n"
			       "CONFIG_EVENTFD=y\n"
			       "CONFIG_FILE_LOCKING=y\n"
			       "CONFIG_FUTEX=y\n"
			       "CONFIG_FUTEX_PI=y\n"
			       "CONFIG_HIGH_RES_TIMERS=y\n"
			       "CONFIG_INET=y\n"
			       "CONFIG_INOTIFY_USER=y\n"
			       "CONFIG_IPV6=y\n"
			       "CONFIG_KCMP=y\n"
			       "CONFIG_MEMBARRIER=y\n"
			       "CONFIG_MEMFD_CREATE=y\n"
			       "CONFIG_NET=y\n"
			       "CONFIG_POSIX_MQUEUE=y\n"
			       "CONFIG_POSIX_TIMERS=y\n"
			       "CONFIG_PROC_FS=y\n"
			       "CONFIG_PROC_SYSCTL=y\n"
			       "CONFIG_SECCOMP=y\n"
			       "CONFIG_SECCOMP_FILTER=y\n"
			       "CONFIG_SHMEM=y\n"
			       "CONFIG_SIGNALFD=y\n"
			       "CONFIG_SYSFS=y\n"
			       "CONFIG_SYSVIPC=y\n"
			       "CONFIG_TIMERFD=y\n"
			       "CONFIG_TMPFS=y\n"
			       "CONFIG_TMPFS_XATTR=y\n"
			       "CONFIG_TTY=y\n"
			       "CONFIG_UNIX=y\n"
			       "CONFIG_UNIX98_PTYS=y\n"
			       "CONFIG_HZ=100\n";

static uint32_t crc32_of(const char *bytes, size_t size)
{
	uint32_t crc = UINT32_MAX;

	for (size_t i = 0; i < size; i++) {
		crc ^= (unsigned char)bytes[i];
		for (int bit = 0; bit < CHAR_BIT; bit++)
			crc = crc >> 1 ^ (crc & 1 ? CRC32_POLYNOMIAL : 0);
	}
	return ~crc;
}

int proc_show_config(const struct synth_node *node UNUSED, struct task *task UNUSED,
		     struct buffer *out)
{
	/* The magic number, deflate, no flags, no time, Unix; then a last block, stored. */
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1 };
	const uint16_t size = sizeof(features) - 1;
	const uint16_t lengths[] = { size, (uint16_t)~size };

	buffer_add(out, header, sizeof(header));
	buffer_add(out, lengths, sizeof(lengths));
	buffer_add(out, features, size);
	buffer_pack_u32(out, crc32_of(features, size));
	buffer_pack_u32(out, size);
	return 0;
}
