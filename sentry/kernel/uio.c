#include "kernel/uio.h"

#include "kernel/uaccess.h"

#include <string.h>

/* How many guest parts one host call takes. */
enum {
	PARTS_PER_TRANSFER = 64
};

struct uio uio_guest(struct task *task, uaddr_t base, size_t size)
{
	/* Linux refuses a range that leaves user space, before it moves any of it. */
	if (size > UADDR_LIMIT || base.value > UADDR_LIMIT - size)
		base = uaddr(UADDR_LIMIT);
	size = MIN(size, UIO_MAX_SIZE);
	return (struct uio){ .task = task, .left = size, .first = { (void *)base.value, size } };
}

struct uio uio_local(void *base, size_t size)
{
	size = MIN(size, UIO_MAX_SIZE);
	return (struct uio){ .left = size, .first = { base, size } };
}

int uio_import(struct uio *uio, struct task *task, uaddr_t array, uint64_t count,
	       struct iovec parts[UIO_MAX_PARTS])
{
	size_t total = 0;

	if (count > UIO_MAX_PARTS)
		return -EINVAL;
	if (copy_from_guest(task, parts, array, count * sizeof(*parts)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < count; i++)
		if ((ssize_t)parts[i].iov_len < 0)
			return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		size_t size = count == 1 ? MIN(parts[i].iov_len, UIO_MAX_SIZE) : parts[i].iov_len;

		if (size > UADDR_LIMIT || (uintptr_t)parts[i].iov_base > UADDR_LIMIT - size)
			return -EFAULT;
		parts[i].iov_len = MIN(size, UIO_MAX_SIZE - total);
		total += parts[i].iov_len;
	}
	*uio = (struct uio){ .task = task, .left = total, .rest = parts, .rest_count = count };
	uio_advance(uio, 0);
	return 0;
}

/* Also steps over empty parts, so that `first` is empty only at the end. */
void uio_advance(struct uio *uio, size_t size)
{
	size = MIN(size, uio->left);
	uio->left -= size;
	while (size >= uio->first.iov_len && uio->rest_count) {
		size -= uio->first.iov_len;
		uio->first = *uio->rest++;
		uio->rest_count--;
	}
	size = MIN(size, uio->first.iov_len);
	uio->first.iov_base = (void *)((uintptr_t)uio->first.iov_base + size);
	uio->first.iov_len -= size;
}

/* Lists the next parts, and returns how many. *size is how much they hold. */
static size_t gather(struct uio uio, struct iovec parts[PARTS_PER_TRANSFER], size_t *size)
{
	size_t count = 0;

	for (*size = 0; uio.left && uio.first.iov_len && count < PARTS_PER_TRANSFER; count++) {
		parts[count] =
			(struct iovec){ uio.first.iov_base, MIN(uio.first.iov_len, uio.left) };
		*size += parts[count].iov_len;
		uio_advance(&uio, parts[count].iov_len);
	}
	return count;
}

/* Returns the count or -EFAULT, and in *tried how much it set out to move. */
static long step(const struct uio *uio, const struct uio *own, bool out, size_t *tried)
{
	struct iovec remote[PARTS_PER_TRANSFER];
	struct iovec local[PARTS_PER_TRANSFER];
	size_t local_size;

	if (!uio->task) {
		*tried = MIN(MIN(uio->left, uio->first.iov_len), own->first.iov_len);
		memcpy(out ? uio->first.iov_base : own->first.iov_base,
		       out ? own->first.iov_base : uio->first.iov_base, *tried);
		return (long)*tried;
	}

	size_t local_count = gather(*own, local, &local_size);
	struct uio limited = *uio;

	limited.left = MIN(limited.left, local_size);

	size_t remote_count = gather(limited, remote, tried);
	return guest_transfer(uio->task, out, local, local_count, remote, remote_count);
}

static long move(struct uio *uio, const struct iovec *parts, size_t count, bool out)
{
	struct uio own = { .rest = parts, .rest_count = count };
	long total = 0;

	for (size_t i = 0; i < count; i++)
		own.left += parts[i].iov_len;
	uio_advance(&own, 0);

	while (uio->left && own.left) {
		size_t tried;
		long done = step(uio, &own, out, &tried);

		if (done <= 0)
			return total ? total : -EFAULT;
		uio_advance(uio, done);
		uio_advance(&own, done);
		total += done;
		if ((size_t)done < tried)
			break;
	}
	return total;
}

long uio_copy_in_parts(struct uio *from, const struct iovec *to, size_t count)
{
	return move(from, to, count, false);
}

long uio_copy_out_parts(struct uio *to, const struct iovec *from, size_t count)
{
	return move(to, from, count, true);
}

long uio_copy_in(struct uio *from, void *to, size_t size)
{
	return move(from, &(struct iovec){ to, size }, 1, false);
}

long uio_copy_out(struct uio *to, const void *from, size_t size)
{
	return move(to, &(struct iovec){ (void *)from, size }, 1, true);
}

long uio_zero(struct uio *to, size_t size)
{
	static char zeroes[64 * KIB]; /* not const, so that it takes no room in the program */
	long total = 0;

	for (size = MIN(size, to->left); size;) {
		size_t part = MIN(size, sizeof(zeroes));
		long done = uio_copy_out(to, zeroes, part);

		if (done < (long)part)
			return total || done > 0 ? total + MAX(done, 0) : done;
		total += done;
		size -= done;
	}
	return total;
}
