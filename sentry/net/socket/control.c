#include "net/socket/control.h"

#include "net/link/interface.h"
#include "net/socket/rights.h"

static int parse_rights(struct message *message, struct reader data)
{
	int status = data.left / sizeof(int) > RIGHTS_MAX ? -EINVAL : 0;

	while (status == 0 && data.left >= sizeof(int))
		status = rights_add(&message->rights, message->task, (int)reader_u32(&data));
	return status;
}

static bool may_claim(const struct task *task, const struct ucred *claim)
{
	const struct cred *cred = task->cred;

	return (claim->pid == task_pid(task) || cred_capable(cred, CAP_SYS_ADMIN)) &&
	       (claim->uid == cred->uid || claim->uid == cred->euid || claim->uid == cred->suid ||
		cred_capable(cred, CAP_SETUID)) &&
	       (claim->gid == cred->gid || claim->gid == cred->egid || claim->gid == cred->sgid ||
		cred_capable(cred, CAP_SETGID));
}

static int parse_identity(struct message *message, struct reader data)
{
	struct ucred claim;

	if (!reader_copy(&data, &claim, sizeof(claim)) || data.left > 0 ||
	    claim.uid == CRED_ID_NONE || claim.gid == CRED_ID_NONE)
		return -EINVAL;
	if (!may_claim(message->task, &claim))
		return -EPERM;

	struct pid *pid = pid_find(message->task->pid->space, claim.pid);
	if (!pid)
		return -ESRCH;
	pid_put(message->identity.pid);
	message->identity = (struct identity){ pid_get(pid), claim.uid, claim.gid };
	return 0;
}

/* -1 means the socket's own value, which is 0 here. */
static int parse_byte(struct reader data, uint8_t *byte)
{
	int value = data.left == 1 ? reader_u8(&data) : (int)reader_u32(&data);

	if (data.failed || data.left > 0 || value < -1 || value > UINT8_MAX)
		return -EINVAL;
	*byte = (uint8_t)MAX(value, 0);
	return 0;
}

static int parse_source(struct message *message, int family, struct reader data)
{
	union {
		struct in_pktinfo v4;
		struct in6_pktinfo v6;
	} info;

	if (!reader_copy(&data, &info, family == AF_INET ? sizeof(info.v4) : sizeof(info.v6)))
		return -EINVAL;
	message->source = family == AF_INET ? ip_from_wire(family, &info.v4.ipi_spec_dst)
					    : ip_from_wire(family, &info.v6.ipi6_addr);
	return ip_is_unspecified(&message->source) || interface_owning(&message->source) ? 0
											 : -EINVAL;
}

static int parse_ip(struct message *message, int level, int type, struct reader data)
{
	bool v4 = level == SOL_IP;

	if (type == (v4 ? IP_PKTINFO : IPV6_PKTINFO))
		return parse_source(message, v4 ? AF_INET : AF_INET6, data);
	if (type == (v4 ? IP_TTL : IPV6_HOPLIMIT))
		return parse_byte(data, &message->hop_limit);
	if (type == (v4 ? IP_TOS : IPV6_TCLASS))
		return parse_byte(data, &message->traffic_class);
	audit_unsupported(message->task);
	return -EINVAL;
}

/* As on Linux, a level that the socket does not have is passed over. */
static int parse_one(const struct socket *socket, struct message *message,
		     const struct cmsghdr *header, struct reader data)
{
	bool is_ip = socket->family == AF_INET || socket->family == AF_INET6;
	int level = header->cmsg_level;

	if (level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		if (socket->family == AF_UNIX)
			return parse_rights(message, data);
		return is_ip ? 0 : -EINVAL;
	}
	if (level == SOL_SOCKET && header->cmsg_type == SCM_CREDENTIALS)
		return is_ip ? 0 : parse_identity(message, data);
	if (level == SOL_SOCKET || (is_ip && level == IPPROTO_UDP))
		return -EINVAL;
	if (is_ip && socket->type != SOCK_STREAM &&
	    (level == SOL_IP || (level == SOL_IPV6 && socket->family == AF_INET6)))
		return parse_ip(message, level, header->cmsg_type, data);
	return 0;
}

int control_parse(const struct socket *socket, struct message *message, struct reader control)
{
	struct cmsghdr header;

	while (reader_copy(&control, &header, sizeof(header))) {
		size_t size = header.cmsg_len - sizeof(header);

		if (header.cmsg_len < sizeof(header) || size > control.left)
			return -EINVAL;

		int status = parse_one(socket, message, &header, reader_slice(&control, size));
		if (status < 0)
			return status;
		reader_take(&control, CMSG_ALIGN(size) - size);
	}
	return 0;
}

size_t control_room(const struct message *message)
{
	size_t left = message->control_room - message->control.size;

	return left > sizeof(struct cmsghdr) ? left - sizeof(struct cmsghdr) : 0;
}

void control_put(struct message *message, int level, int type, const void *data, size_t size)
{
	static const uint8_t padding[sizeof(long)];
	size_t fits = MIN(size, control_room(message));
	struct cmsghdr header = { CMSG_LEN(fits), level, type };

	if (fits < size)
		message->result_flags |= MSG_CTRUNC;
	if (message->control_room - message->control.size < sizeof(header))
		return;
	buffer_add(&message->control, &header, sizeof(header));
	buffer_add(&message->control, data, fits);
	buffer_add(&message->control, padding,
		   MIN(CMSG_ALIGN(fits) - fits, message->control_room - message->control.size));
}

void control_put_int(struct message *message, int level, int type, int value)
{
	control_put(message, level, type, &value, sizeof(value));
}

void control_put_identity(struct message *message, const struct identity *identity)
{
	struct ucred sender = { pid_number(identity->pid, message->task), identity->uid,
				identity->gid };

	control_put(message, SOL_SOCKET, SCM_CREDENTIALS, &sender, sizeof(sender));
}
