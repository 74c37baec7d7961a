/* page.h: the web page's files, which the build puts into the program. */
#ifndef SNUG_SERVER_PAGE_PAGE_H
#define SNUG_SERVER_PAGE_PAGE_H

#include "server/site.h"

/* For "/", and for the files under "/page/". */
bool page_has_file(const char *path);
Resource page_respond(const ResourceRequest *request);

#endif
