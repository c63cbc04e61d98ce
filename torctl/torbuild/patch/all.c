/**
 * @file all.c
 * @brief The celltrace files as one unit.
 *
 * or_sys.c includes this file, which leaves tor's generated makefiles as they
 * are: the build needs no autotools.
 **/

#include "feature/celltrace/events.c"
#include "feature/celltrace/marker.c"
#include "feature/celltrace/options.c"
#include "feature/celltrace/record.c"
#include "feature/celltrace/study.c"
