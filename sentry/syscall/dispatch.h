#pragma once

/* Connects the table to the tasks. Call it once, before any is made. */
void dispatch_init(void);
