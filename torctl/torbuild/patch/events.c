/**
 * @file events.c
 * @brief Sends CELLTRACE lines, within a fixed backlog for each controller.
 *
 * tor's own event queue has no bound and treats all controllers alike, so
 * these lines go straight to each connection's output buffer. No hook runs
 * while a reply to a command is half written.
 **/

#include "feature/celltrace/internal.h"

#include "core/mainloop/connection.h"
#include "core/mainloop/mainloop.h"
#include "feature/control/control.h"
#include "feature/control/control_connection_st.h"
#include "lib/cc/ctassert.h"
#include "lib/encoding/binascii.h"

#include <openssl/evp.h>

#define CT_VERSION "1"
#define CT_PREFIX "650 CELLTRACE " CT_VERSION " "
#define CT_LINE_MAX 4096
/** As many as ct_audience_t has bits. */
#define CT_LISTENERS 8
/** CELLS lines are gathered up to this size, to save system calls. That delays
 * no trace, since every other line takes them along. */
#define CT_GATHER_MAX (32 << 10)

static struct {
  /** NULL if the slot is free. tor clears a control connection's events, and
   * so calls celltrace_listeners_changed(), before it frees it. */
  connection_t *conn;
  /** Lower-numbered circuits were announced to an earlier holder of the slot,
   * or to nobody in it. */
  uint64_t first_number;
  size_t gathered_len;
  char gathered[CT_GATHER_MAX];
} ct_listeners[CT_LISTENERS];

static uint64_t ct_next_number = 1;

static struct {
  uint64_t circuits, batches, cells, unheard;
} ct_dropped;

static bool
ct_wants_events(connection_t *conn)
{
  return conn->type == CONN_TYPE_CONTROL &&
    conn->state == CONTROL_CONN_STATE_OPEN &&
    (TO_CONTROL_CONN(conn)->event_mask & (UINT64_C(1) << EVENT_CELLTRACE));
}

/** Return the slot that holds <b>conn</b>, or -1. NULL finds a free one. */
static int
ct_find_slot(const connection_t *conn)
{
  for (int i = 0; i < CT_LISTENERS; i++) {
    if (ct_listeners[i].conn == conn)
      return i;
  }
  return -1;
}

/** Called when a controller has changed its events or is closing. */
void
celltrace_listeners_changed(void)
{
  for (int i = 0; i < CT_LISTENERS; i++) {
    if (ct_listeners[i].conn && !ct_wants_events(ct_listeners[i].conn))
      ct_listeners[i].conn = NULL;
  }
  SMARTLIST_FOREACH_BEGIN(get_connection_array(), connection_t *, conn) {
    if (!ct_wants_events(conn) || ct_find_slot(conn) >= 0)
      continue;
    int slot = ct_find_slot(NULL);
    if (slot < 0) {
      log_warn(LD_CONTROL, "More than %d controllers asked for CELLTRACE. "
               "The rest get nothing until one leaves.", CT_LISTENERS);
      return;
    }
    ct_listeners[slot].conn = conn;
    ct_listeners[slot].first_number = ct_next_number;
    ct_listeners[slot].gathered_len = 0;
  } SMARTLIST_FOREACH_END(conn);
}

/** Return the slots whose controllers were listening when circuit
 * <b>number</b> opened, and still are. */
static uint8_t
ct_listening_since(uint64_t number)
{
  uint8_t slots = 0;
  for (int i = 0; i < CT_LISTENERS; i++) {
    if (ct_listeners[i].conn && ct_listeners[i].first_number <= number)
      slots |= 1 << i;
  }
  return slots;
}

/** Return those of <b>slots</b> whose backlog isn't full. */
static uint8_t
ct_with_room(uint8_t slots)
{
  for (int i = 0; i < CT_LISTENERS; i++) {
    if ((slots & (1 << i)) &&
        connection_get_outbuf_len(ct_listeners[i].conn) >= ct_config.backlog)
      slots &= ~(1 << i);
  }
  return slots;
}

/** Add <b>line</b> to what is gathered for <b>slots</b>, and pass that on if
 * it is <b>urgent</b> or another line might not fit. */
static void
ct_gather(uint8_t slots, const char *line, size_t len, bool urgent)
{
  for (int i = 0; i < CT_LISTENERS; i++) {
    if (!(slots & (1 << i)) || !ct_listeners[i].conn)
      continue;
    char *gathered = ct_listeners[i].gathered;
    size_t total = ct_listeners[i].gathered_len + len;
    memcpy(gathered + total - len, line, len);
    if (urgent || total > CT_GATHER_MAX - CT_LINE_MAX) {
      connection_buf_add(gathered, total, ct_listeners[i].conn);
      total = 0;
    }
    ct_listeners[i].gathered_len = total;
  }
}

static void ct_write(uint8_t slots, const char *format, ...)
  CHECK_PRINTF(2, 3);

/** Send a line at once. */
static void
ct_write(uint8_t slots, const char *format, ...)
{
  char line[CT_LINE_MAX];
  va_list ap;
  va_start(ap, format);
  int len = tor_vsnprintf(line, sizeof(line), format, ap);
  va_end(ap);
  if (!BUG(len < 0))
    ct_gather(slots, line, len, true);
}

/** Number and announce a circuit. Return false if nobody was told. */
bool
ct_send_open(ct_audience_t *audience)
{
  uint8_t listening = ct_listening_since(ct_next_number);
  uint8_t told = ct_with_room(listening);
  ct_dropped.unheard += !listening;
  ct_dropped.circuits += n_bits_set_u8(listening & ~told);
  if (!told)
    return false;
  *audience = (ct_audience_t) { ct_next_number++, told, told };
  ct_write(told, CT_PREFIX "OPEN %"PRIu64"\r\n", audience->number);
  return true;
}

/** Return true if a controller has missed no line about a circuit, and is
 * still listening. */
bool
ct_has_intact_listener(const ct_audience_t *audience)
{
  return (audience->intact & ct_listening_since(audience->number)) != 0;
}

/** Send <b>count</b> cells, the first of which has index <b>first</b>. */
void
ct_send_cells(ct_audience_t *audience, uint32_t first, uint32_t count,
              const uint8_t *batch, size_t len)
{
  audience->told &= ct_listening_since(audience->number);
  audience->intact = ct_with_room(audience->intact & audience->told);
  uint64_t missed = n_bits_set_u8(audience->told & ~audience->intact);
  ct_dropped.batches += missed;
  ct_dropped.cells += missed * count;

  if (!audience->intact)
    return;
  char line[CT_LINE_MAX];
  CTASSERT(BASE64_BUFSIZE(CT_BATCH_MAX) + 100 < sizeof(line));
  int end = tor_snprintf(line, sizeof(line),
                         CT_PREFIX "CELLS %"PRIu64" %"PRIu32" ",
                         audience->number, first);
  /* Faster than tor's own base64_encode(). */
  end += EVP_EncodeBlock((unsigned char *) line + end, batch, (int) len);
  line[end++] = '\r';
  line[end++] = '\n';
  ct_gather(audience->intact, line, end, false);
}

/** Send CLOSE even past the backlog, or the controller would wait for it for
 * ever. That is bounded, as a full backlog admits no more OPENs. */
void
ct_send_close(const ct_audience_t *audience, uint32_t total, const char *keys)
{
  ct_write(audience->told & ct_listening_since(audience->number),
           CT_PREFIX "CLOSE %"PRIu64" %"PRIu32" %s\r\n",
           audience->number, total, keys);
}

void
ct_send_pair(const char *guard_key, const char *exit_key)
{
  ct_write(ct_with_room(ct_listening_since(ct_next_number)),
           CT_PREFIX "PAIR %s %s\r\n", guard_key, exit_key);
}

/** Answer GETINFO celltrace/...; no answer makes tor reply 552. */
int
getinfo_helper_celltrace(control_connection_t *conn, const char *question,
                         char **answer, const char **errmsg)
{
  (void) conn;
  (void) errmsg;
  if (!strcmp(question, "celltrace/version")) {
    *answer = tor_strdup(CT_VERSION);
  } else if (!strcmp(question, "celltrace/mode")) {
    *answer = tor_strdup(ct_mode_name(ct_config.mode));
  } else if (!strcmp(question, "celltrace/problem")) {
    *answer = tor_strdup(ct_config.problem ? ct_config.problem : "");
  } else if (!strcmp(question, "celltrace/study")) {
    *answer = ct_config.mode == CT_STUDY ? ct_study_describe() : tor_strdup("");
  } else if (!strcmp(question, "celltrace/dropped")) {
    const bool over = ct_config.mode == CT_STUDY && ct_study_is_over();
    tor_asprintf(answer, "circuits=%"PRIu64" batches=%"PRIu64" cells=%"PRIu64
                 " unheard=%"PRIu64"%s", ct_dropped.circuits,
                 ct_dropped.batches, ct_dropped.cells, ct_dropped.unheard,
                 over ? " over=1" : "");
  }
  return 0;
}
