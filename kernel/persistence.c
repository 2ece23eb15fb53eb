// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Writes the files behind a range of an address space back to their storage. */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/mm.h>

#include "kernel/paging.h"

static bool is_on_storage(const struct vm_area_struct *vma)
{
	const struct inode *inode = vma->vm_file ? file_inode(vma->vm_file) : NULL;

	if (!inode || !(vma->vm_flags & VM_MAYSHARE) || !S_ISREG(inode->i_mode) || !inode->i_nlink)
		return false;
	return inode->i_sb->s_magic != TMPFS_MAGIC && inode->i_sb->s_magic != RAMFS_MAGIC &&
	       inode->i_sb->s_magic != HUGETLBFS_MAGIC;
}

/* Moves @start past one mapping. The file is written with the address space unlocked. */
static int visit_mapping(struct mm_struct *mm, unsigned long *start, unsigned long end, bool writes)
{
	struct vm_area_struct *vma;
	struct file *file = NULL;
	loff_t first = 0, last = 0;
	int err;

	mmap_read_lock(mm);
	vma = vma_lookup(mm, *start);
	if (vma && is_on_storage(vma)) {
		file = get_file(vma->vm_file);
		end = min(end, vma->vm_end);
		first = ((loff_t)vma->vm_pgoff << PAGE_SHIFT) + (loff_t)(*start - vma->vm_start);
		last = first + (loff_t)(end - *start) - 1;
		*start = end;
	}
	mmap_read_unlock(mm);
	if (!file)
		return -EOPNOTSUPP;
	err = writes ? vfs_fsync_range(file, first, last, 1) : 0;
	fput(file);
	return err;
}

static int visit_range(struct mm_struct *mm, unsigned long start, unsigned long length, bool writes)
{
	const unsigned long end = start + length;
	int err = 0;

	while (!err && start < end)
		err = visit_mapping(mm, &start, end, writes);
	return err;
}

int ndv_check_persistence(struct mm_struct *mm, unsigned long start, unsigned long length)
{
	return visit_range(mm, start, length, false);
}

int ndv_write_back(struct mm_struct *mm, unsigned long start, unsigned long length)
{
	return visit_range(mm, start, length, true);
}
