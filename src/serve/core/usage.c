#include "serve/core/usage.h"

#include "base/clock.h"
#include "base/hostfile.h"
#include "serve/core/boot.h"

#include <fts.h>
#include <sched.h>
#include <sys/stat.h>

#define SAMPLE_SECONDS 5
#define FRESH_FOR (NS_PER_SECOND / 2)
#define WALK_SHARE 100 /* to measure one sandbox's files takes at most a hundredth of the time */

/* Of /proc/PID/stat, counting from the one after the command. */
enum {
	FIELD_FIRST_TIME = 11,
	FIELD_LAST_TIME = 14,
	FIELD_RESIDENT = 21,
};

/* What the next sample starts from. */
struct gauge {
	int64_t time, next_walk;
	uint64_t cpu, disk;
	uint64_t cpu_at_walk;
};

struct usage {
	bool is_being_sampled;
	struct gauge gauge;
	size_t count; /* of all that were ever taken */
	struct usage_sample ring[USAGE_SAMPLES_MAX];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for every instance's usage */

struct usage_limits usage_limits_of(const struct server *server, const struct instance *instance)
{
	struct allowance allowance = boot_allowance(server, &instance->profile);
	uint64_t host_memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE_SIZE;
	cpu_set_t set;
	uint64_t host_cpus = sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
	uint64_t cpus = MIN(allowance.cpus ?: LIMIT_LIFTED, host_cpus * CPUS_SCALE);

	return (struct usage_limits){ MIN(allowance.memory ?: LIMIT_LIFTED, host_memory),
				      server->settings.disk, (cpus + CPUS_SCALE - 1) / CPUS_SCALE };
}

static bool cgroup_measure(const struct cgroup *cgroup, uint64_t *cpu, struct usage_sample *sample)
{
	bool is_v2 = false;

	if (!cgroup_folder(cgroup, "memory", &is_v2) ||
	    cgroup_read_number(cgroup, "memory", is_v2 ? "memory.current" : "memory.usage_in_bytes",
			       NULL, &sample->memory) < 0)
		return false;
	cgroup_read_number(cgroup, "memory", "memory.stat", is_v2 ? "file" : "cache",
			   &sample->cache);
	if (!is_v2)
		return cgroup_read_number(cgroup, "cpuacct", "cpuacct.usage", NULL, cpu) == 0;
	if (cgroup_read_number(cgroup, "cpu", "cpu.stat", "usage_usec", cpu) < 0)
		return false;
	*cpu *= NS_PER_US;
	return true;
}

static void process_measure(pid_t pid, uint64_t *cpu, struct usage_sample *sample)
{
	char path[sizeof("/proc/-2147483648/stat")];
	AUTO(free) char *text = NULL;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	char *rest = hostfile_read(path, PAGE_SIZE, &text, NULL) == 0 ? strrchr(text, ')') : NULL;

	strsep(&rest, " ");
	for (int field = 0; rest && field <= FIELD_RESIDENT; field++) {
		uint64_t value = strtoull(strsep(&rest, " "), NULL, DECIMAL);

		if (field >= FIELD_FIRST_TIME && field <= FIELD_LAST_TIME)
			*cpu += value * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
		if (field == FIELD_RESIDENT)
			sample->memory += value * PAGE_SIZE;
	}
}

/* For a sandbox that has no cgroup. It misses what a process used after the sample before it ended.
 */
static bool guests_measure(const struct server *server, const char *id, uint64_t *cpu,
			   struct usage_sample *sample)
{
	struct sandbox_host host = server->host;
	AUTO(free) pid_t *pids = NULL;
	size_t count = 0;

	host.patience = NS_PER_SECOND;
	*cpu = sample->memory = sample->cache = 0;
	if (sandbox_host_pids(&host, id, &pids, &count, &(struct error){ 0 }) < 0)
		return false;
	for (size_t i = 0; i < count; i++)
		process_measure(pids[i], cpu, sample);
	return true;
}

static uint64_t folder_size(char *path)
{
	FTS *walk = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
	uint64_t size = 0;

	if (!walk)
		return 0;
	for (const FTSENT *entry; (entry = fts_read(walk));)
		if (entry->fts_info == FTS_F)
			size += entry->fts_statp->st_blocks * S_BLKSIZE;
	fts_close(walk);
	return size;
}

static bool measure(const struct server *server, const char *id, struct gauge *gauge,
		    struct usage_sample *sample)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	uint64_t cpu = 0;

	if (sandbox_state(&server->host, id, &state, &(struct error){ 0 }) < 0 ||
	    state.status != OCI_RUNNING || !state.work_folder ||
	    !(cgroup_measure(&state.cgroup, &cpu, sample) ||
	      guests_measure(server, id, &cpu, sample)))
		return false;

	int64_t now = clock_read(CLOCK_REALTIME);

	if (cpu != gauge->cpu_at_walk && clock_now() >= gauge->next_walk) {
		int64_t begun = clock_now(), cost = -clock_read(CLOCK_THREAD_CPUTIME_ID);

		gauge->disk = folder_size(state.work_folder);
		gauge->cpu_at_walk = cpu;
		cost += clock_read(CLOCK_THREAD_CPUTIME_ID);
		gauge->next_walk = begun + cost * WALK_SHARE;
	}
	sample->time = now;
	sample->disk = gauge->disk;
	/* The count starts again with each container. */
	sample->cpus_busy = (float)(cpu - MIN(gauge->cpu, cpu)) / (float)MAX(now - gauge->time, 1);
	gauge->cpu = cpu;
	gauge->time = now;
	return true;
}

static bool sampling_begin(struct instance *instance, struct gauge *gauge)
{
	pthread_mutex_lock(&lock);
	if (!instance->usage && (instance->usage = calloc(1, sizeof(*instance->usage))))
		instance->usage->gauge.time = instance->started;

	struct usage *usage = instance->usage;
	bool begins = usage && !usage->is_being_sampled &&
		      (!usage->count || clock_read(CLOCK_REALTIME) - usage->gauge.time > FRESH_FOR);

	if (begins) {
		usage->is_being_sampled = true;
		*gauge = usage->gauge;
	}
	pthread_mutex_unlock(&lock);
	return begins;
}

void usage_refresh(const struct server *server, struct instance *instance)
{
	struct usage_sample sample = { 0 };
	struct gauge gauge;

	instances_lock();

	bool runs = instance->state == INSTANCE_RUNNING;

	instances_unlock();
	if (!runs || !sampling_begin(instance, &gauge))
		return;

	bool is_taken = measure(server, instance->id, &gauge, &sample);
	struct usage *usage = instance->usage;

	pthread_mutex_lock(&lock);
	usage->is_being_sampled = false;
	usage->gauge = gauge;
	if (is_taken)
		usage->ring[usage->count++ % USAGE_SAMPLES_MAX] = sample;
	pthread_mutex_unlock(&lock);
}

size_t usage_history(const struct instance *instance, struct usage_sample *samples, size_t count)
{
	pthread_mutex_lock(&lock);

	const struct usage *usage = instance->usage;

	count = usage ? MIN(MIN(count, USAGE_SAMPLES_MAX), usage->count) : 0;
	for (size_t i = 0; i < count; i++)
		samples[i] = usage->ring[(usage->count - count + i) % USAGE_SAMPLES_MAX];
	pthread_mutex_unlock(&lock);
	return count;
}

static void *sampler_main(void *server)
{
	for (;;) {
		AUTO(instance_list_fini) struct instance_list all = { 0 };

		sleep(SAMPLE_SECONDS);
		instances_list(&all);
		for (size_t i = 0; i < all.count; i++)
			usage_refresh(server, all.items[i]);
	}
	return NULL;
}

int usage_start(const struct server *server, struct error *error)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, sampler_main, (void *)server);
	return errno ? error_errno(error, "cannot start a thread") : -pthread_detach(thread);
}
