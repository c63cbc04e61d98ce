/**
 * @file record.c
 * @brief Decides which circuits to record, and records their cells.
 *
 * A circuit that might be recorded gets a record when it is created. The
 * record starts out held: it keeps the first few cells, and nothing leaves
 * tor. Then it is either opened, or freed for good. Only ct_open() leads to
 * an event.
 **/

#include "feature/celltrace/internal.h"

#include "core/mainloop/connection.h"
#include "core/or/channel.h"
#include "core/or/circuitlist.h"
#include "core/or/conflux.h"
#include "core/or/conflux_st.h"
#include "core/or/congestion_control_st.h"
#include "core/or/crypt_path_st.h"
#include "core/or/edge_connection_st.h"
#include "core/or/or_circuit_st.h"
#include "core/or/origin_circuit_st.h"
#include "core/or/relay.h"
#include "core/or/relay_msg_st.h"
#include "lib/crypt_ops/crypto_digest.h"
#include "lib/crypt_ops/crypto_rand.h"
#include "lib/crypt_ops/crypto_util.h"
#include "lib/encoding/binascii.h"

#include <time.h>

/** Cells that a held record keeps: few if they may be a stranger's, and in a
 * test network, or once drawn for a study, as many as are sure to fit one
 * batch. */
#define CT_HELD_CELLS 32
#define CT_HELD_CELLS_MOST (CT_BATCH_MAX / CT_CELL_MAX)

/** The flags in the low bits of a cell's first number. */
#define CT_TO_SERVER 0
#define CT_TO_CLIENT 1
#define CT_STREAM_SENDME 2

#define CT_HEX_ID_SIZE (2 * CT_ID_LEN + 1)

/** The END reasons that answer a marker. A client retries none of them, and
 * holds none against the exit. Without the right token only the first two
 * occur, and the choice between them depends on the host alone. */
#define CT_REPLY_PLAIN END_STREAM_REASON_DONE
#define CT_REPLY_REFUSED END_STREAM_REASON_NOTDIRECTORY
#define CT_REPLY_NO_LISTENER END_STREAM_REASON_TIMEOUT
#define CT_REPLY_COMMITTED END_STREAM_REASON_CONNRESET
#define CT_REPLY_COMMITTED_TRUNCATED END_STREAM_REASON_CONNECTREFUSED
/** Not a reason: the reply is CONNECTED. The client then has an open stream,
 * which keeps its tor from expiring the circuit. We keep no state for it. */
#define CT_REPLY_RECORDING 0

typedef struct celltrace_t {
  uint64_t last_usec;
  uint32_t cells; /**< All so far, sent or not. */
  uint32_t cells_sent;
  uint32_t cells_to_client;
  uint32_t limit; /**< A cell beyond this many truncates the trace. */
  uint32_t batch_len;
  bool truncated;
  bool drawn; /**< Held until the exit accepts a stream. */
  bool from_client; /**< We are the first hop. */
  ct_audience_t audience;
  ct_verdict_t *verdict; /**< Set once opened at an exit. */
  /** By direction: the cells that came before the marker's, or -1. */
  int32_t marker_at[2];
  uint8_t batch[]; /**< Room for limit cells while held, then CT_BATCH_MAX. */
} ct_record_t;

/** The last BEGIN, if it was a marker whose reply is still to come. That reply
 * may be ours or tor's refusal, and may take any leg of a set. */
static struct {
  const void *owner; /**< From ct_stream_owner(); only ever compared. */
  streamid_t stream_id;
} ct_marker;

static inline const void *
ct_stream_owner(const circuit_t *circ)
{
  return circ->conflux ? (const void *) circ->conflux : circ;
}

static inline bool
ct_is_held(const ct_record_t *rec)
{
  return rec->audience.number == 0;
}

/** Return true if the CLOSE of <b>rec</b> must wait for its load's outcome. */
static inline bool
ct_is_uncommitted(const ct_record_t *rec)
{
  return rec->verdict && rec->verdict->uncommitted;
}

/** Reading the clock is most of what a cell costs, so go to it directly. */
static inline uint64_t
ct_now_usec(void)
{
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t) now.tv_sec * 1000000 + (uint32_t) now.tv_nsec / 1000;
}

/** Write as lower-case hex; <b>out</b> has room for 2 * len + 1 bytes. */
const char *
ct_hex(char *out, const void *bytes, size_t len)
{
  base16_encode(out, 2 * len + 1, bytes, len);
  tor_strlower(out);
  return out;
}

/** Write the key that pairs traces in a test network. */
static const char *
ct_hop_key(char *out, const char *nonce)
{
  char digest[DIGEST256_LEN];
  tor_assert(ct_config.mode == CT_TESTNET);
  crypto_digest256(digest, nonce, DIGEST_LEN, DIGEST_SHA256);
  return ct_hex(out, digest, CT_ID_LEN);
}

static void
ct_flush(ct_record_t *rec)
{
  if (rec->batch_len == 0)
    return;
  ct_send_cells(&rec->audience, rec->cells_sent, rec->cells - rec->cells_sent,
                rec->batch, rec->batch_len);
  rec->cells_sent = rec->cells;
  rec->batch_len = 0;
}

/** Return a new string with the keys of <b>circ</b>'s CLOSE line. */
static char *
ct_close_keys(const circuit_t *circ)
{
  const ct_record_t *rec = circ->celltrace;
  const ct_verdict_t *verdict = rec->verdict;
  char hex[2 * CT_LABEL_MAX + 1];
  smartlist_t *keys = smartlist_new();

  smartlist_add_asprintf(keys, "position=%s", verdict ? "exit" : "entry");
  if (verdict) {
    smartlist_add_asprintf(keys, "label=%s port=%d inc=%d",
        ct_hex(hex, verdict->label, verdict->label_len), verdict->port,
        circ->ccontrol ? circ->ccontrol->sendme_inc : CIRCWINDOW_INCREMENT);
  }
  if (verdict && verdict->host[0])
    smartlist_add_asprintf(keys, "host=%s", verdict->host);
  if (verdict && verdict->in_set)
    smartlist_add_asprintf(keys, "set=%s",
                           ct_hex(hex, verdict->set, CT_ID_LEN));
  if (rec->truncated)
    smartlist_add_strdup(keys, "truncated=1");
  if (ct_is_uncommitted(rec))
    smartlist_add_strdup(keys, "failed=1");
  if (ct_config.mode == CT_TESTNET) {
    smartlist_add_asprintf(keys, "key=%s",
        ct_hop_key(hex, CONST_TO_OR_CIRCUIT(circ)->rend_circ_nonce));
    if (rec->marker_at[CT_TO_SERVER] >= 0)
      smartlist_add_asprintf(keys, "marker_begin=%d",
                             rec->marker_at[CT_TO_SERVER]);
    if (rec->marker_at[CT_TO_CLIENT] >= 0)
      smartlist_add_asprintf(keys, "marker_end=%d",
                             rec->marker_at[CT_TO_CLIENT]);
  }

  char *joined = smartlist_join_strings(keys, " ", 0, NULL);
  SMARTLIST_FOREACH(keys, char *, key, tor_free(key));
  smartlist_free(keys);
  return joined;
}

/** Forget <b>circ</b>'s record, if any, without an event. */
void
celltrace_circuit_free(circuit_t *circ)
{
  ct_record_t *rec = circ->celltrace;
  if (!rec)
    return;
  tor_free(rec->verdict);
  memwipe(rec, 0, sizeof(*rec) + rec->batch_len);
  tor_free(circ->celltrace);
}

/** End <b>circ</b>'s trace, if any. A held one leaves no sign. */
void
celltrace_circuit_close(circuit_t *circ)
{
  ct_record_t *rec = circ->celltrace;
  if (rec && !ct_is_held(rec)) {
    ct_flush(rec);
    char *keys = ct_close_keys(circ);
    ct_send_close(&rec->audience, rec->cells, keys);
    tor_free(keys);
  }
  celltrace_circuit_free(circ);
}

/** tor is closing <b>circ</b> for <b>reason</b>. Unless a DESTROY told it to,
 * the trace is cut short: by lack of memory, a full queue, a lost channel or a
 * fault. FINISHED is how a set's other legs follow the one that closed. */
void
celltrace_circuit_marked(circuit_t *circ, int reason)
{
  ct_verdict_t *set = circ->conflux ? circ->conflux->celltrace : NULL;
  bool killed = reason != END_CIRC_REASON_DESTROYED;
  if (set)
    set->leg_closed = true;
  if (reason == END_CIRC_REASON_FINISHED)
    killed = set && set->leg_killed;
  else if (set)
    set->leg_killed = killed;
  if (killed && circ->celltrace)
    circ->celltrace->truncated = true;
}

/** End the trace of a circuit that goes on. */
void
ct_stop(circuit_t *circ)
{
  circ->celltrace->truncated = true;
  celltrace_circuit_close(circ);
}

/** Start to report a held circuit: as an exit's under <b>verdict</b>, or as a
 * guard's if that is NULL. Moves or frees the record. */
static void
ct_open(circuit_t *circ, const ct_verdict_t *verdict)
{
  if (!ct_send_open(&circ->celltrace->audience)) {
    celltrace_circuit_free(circ);
    return;
  }
  ct_record_t *rec = tor_realloc(circ->celltrace, sizeof(*rec) + CT_BATCH_MAX);
  circ->celltrace = rec;
  rec->verdict = verdict ? tor_memdup(verdict, sizeof(*verdict)) : NULL;
  rec->limit = ct_config.max_cells;
  /* Cells were missed while it was held, so what follows wouldn't join up. */
  if (rec->truncated && ct_is_uncommitted(rec))
    rec->limit = rec->cells;
  else if (rec->truncated)
    celltrace_circuit_close(circ);
}

/** Go on holding the record of a circuit that a study has drawn, with room
 * for what its client sends while the exit looks the host up. Moves it. */
static void
ct_await_label(circuit_t *circ)
{
  if (circ->celltrace->drawn)
    return;
  ct_record_t *rec = tor_realloc(circ->celltrace, sizeof(*rec) + CT_BATCH_MAX);
  circ->celltrace = rec;
  rec->drawn = true;
  if (!rec->truncated)
    rec->limit = MIN(CT_HELD_CELLS_MOST, ct_config.max_cells);
}

/** Act on <b>verdict</b>, if <b>circ</b> has a record that is still held. */
static void
ct_apply(circuit_t *circ, const ct_verdict_t *verdict)
{
  if (!circ->celltrace || !ct_is_held(circ->celltrace))
    return;
  if (!verdict->record || circ->celltrace->from_client)
    celltrace_circuit_free(circ);
  else if (verdict->unlabelled)
    ct_await_label(circ);
  else
    ct_open(circ, verdict);
}

/** Add a cell to <b>circ</b>'s record. May move or free the record. */
static inline void
ct_add(circuit_t *circ, unsigned flags, uint8_t command, uint8_t relay_command)
{
  ct_record_t *rec = circ->celltrace;
  if (PREDICT_UNLIKELY(ct_is_held(rec))) {
    /* A leg that links after its set's first BEGIN follows the set. */
    if (circ->conflux && circ->conflux->celltrace)
      ct_apply(circ, circ->conflux->celltrace);
    if (!(rec = circ->celltrace))
      return;
  }
  if (PREDICT_UNLIKELY(rec->cells == rec->limit)) {
    rec->truncated = true;
    if (!ct_is_held(rec) && !ct_is_uncommitted(rec))
      celltrace_circuit_close(circ);
    return;
  }
  /* A held record never gets here: its limit leaves room for every cell. */
  if (PREDICT_UNLIKELY(rec->batch_len > CT_BATCH_MAX - CT_CELL_MAX))
    ct_flush(rec);

  uint64_t now = ct_now_usec();
  uint64_t delta = rec->cells && now > rec->last_usec ? now - rec->last_usec
                                                      : 0;
  uint8_t *out = rec->batch + rec->batch_len;
  uint64_t number = delta << 2 | flags;
  for (; number >= 0x80; number >>= 7)
    *out++ = (uint8_t) (number | 0x80);
  *out++ = (uint8_t) number;
  *out++ = command;
  *out++ = relay_command;

  rec->batch_len = (uint32_t) (out - rec->batch);
  rec->last_usec = now;
  rec->cells++;
  rec->cells_to_client += flags & CT_TO_CLIENT;
}

/** Note that a marker's cell passed, in place of recording it. */
static void
ct_skip_marker(ct_record_t *rec, unsigned direction)
{
  if (rec->marker_at[direction] < 0) {
    rec->marker_at[direction] = direction == CT_TO_CLIENT ?
      rec->cells_to_client : rec->cells - rec->cells_to_client;
  }
}

static inline unsigned
ct_sendme_flag(uint8_t relay_command, streamid_t stream_id)
{
  return relay_command == RELAY_COMMAND_SENDME && stream_id ?
    CT_STREAM_SENDME : 0;
}

/** A CREATE cell has made <b>circ</b>. */
void
celltrace_circuit_new(or_circuit_t *circ, uint8_t create_command)
{
  const bool testnet = ct_config.mode == CT_TESTNET;
  const bool from_client = channel_is_client(circ->p_chan);
  if (ct_config.mode == CT_OFF || (from_client && !testnet))
    return;
  if (ct_config.mode == CT_STUDY && ct_study_is_over())
    return;

  uint32_t held = testnet ? CT_HELD_CELLS_MOST : CT_HELD_CELLS;
  ct_record_t *rec = tor_malloc(sizeof(*rec) + held * CT_CELL_MAX);
  *rec = (ct_record_t) {
    .limit = MIN(held, ct_config.max_cells),
    .from_client = from_client,
    .marker_at = { -1, -1 },
  };
  TO_CIRCUIT(circ)->celltrace = rec;
  ct_add(TO_CIRCUIT(circ), CT_TO_SERVER, create_command, 0);
}

/** A cell has passed that has no relay command, or none that we can read. */
void
celltrace_opaque_cell(circuit_t *circ, cell_direction_t direction,
                      uint8_t command)
{
  ct_add(circ, direction == CELL_DIRECTION_IN ? CT_TO_CLIENT : CT_TO_SERVER,
         command, 0);
}

static bool
ct_begins_marker(const relay_msg_t *msg)
{
  ct_target_t target;
  ct_parse_begin(msg, &target);
  return celltrace_is_marker(target.host);
}

/** The client has sent <b>msg</b> to this hop, which hasn't acted on it. */
void
celltrace_received(circuit_t *circ, uint8_t command, const relay_msg_t *msg)
{
  switch (msg->command) {
  case RELAY_COMMAND_BEGIN:
    if (ct_begins_marker(msg)) {
      ct_skip_marker(circ->celltrace, CT_TO_SERVER);
      return;
    }
    break;
  case RELAY_COMMAND_EXTEND:
  case RELAY_COMMAND_EXTEND2:
    /* We are a middle, or a guard, which has a record only in testnet. */
    if (!circ->celltrace->from_client)
      ct_stop(circ);
    else if (ct_is_held(circ->celltrace))
      ct_open(circ, NULL);
    break;
  case RELAY_COMMAND_BEGIN_DIR:
  case RELAY_COMMAND_ESTABLISH_INTRO:
  case RELAY_COMMAND_ESTABLISH_RENDEZVOUS:
  case RELAY_COMMAND_INTRODUCE1:
  case RELAY_COMMAND_RENDEZVOUS1:
    ct_stop(circ);
    break;
  default:
    break;
  }
  if (circ->celltrace)
    ct_add(circ, CT_TO_SERVER | ct_sendme_flag(msg->command, msg->stream_id),
           command, msg->command);
}

/** This hop is queueing a relay message for the client on the leg
 * <b>circ</b>. */
void
celltrace_sent(circuit_t *circ, uint8_t relay_command, streamid_t stream_id)
{
  const bool is_reply = relay_command == RELAY_COMMAND_END ||
    relay_command == RELAY_COMMAND_CONNECTED;
  if (is_reply && stream_id == ct_marker.stream_id &&
      ct_stream_owner(circ) == ct_marker.owner) {
    ct_marker.owner = NULL;
    ct_skip_marker(circ->celltrace, CT_TO_CLIENT);
    return;
  }
  ct_add(circ, CT_TO_CLIENT | ct_sendme_flag(relay_command, stream_id),
         CELL_RELAY, relay_command);
}

/** Return true if no BEGIN has decided yet for <b>circ</b>, or its set. */
static bool
ct_is_undecided(const circuit_t *circ)
{
  const ct_record_t *rec = circ->celltrace;
  if (circ->conflux)
    return ct_config.mode != CT_OFF && !circ->conflux->celltrace;
  return rec && ct_is_held(rec) && !rec->drawn;
}

/** Return true if a study has drawn <b>circ</b>, or its set, and has no label
 * for it yet. */
static bool
ct_is_unlabelled(const circuit_t *circ)
{
  const ct_record_t *rec = circ->celltrace;
  if (circ->conflux)
    return circ->conflux->celltrace && circ->conflux->celltrace->unlabelled;
  return rec && ct_is_held(rec) && rec->drawn;
}

/** Apply <b>verdict</b> to <b>circ</b>, or to all the legs of its set. */
static void
ct_decide(circuit_t *circ, ct_verdict_t *verdict)
{
  conflux_t *set = circ->conflux;
  if (!set) {
    ct_apply(circ, verdict);
    return;
  }
  verdict->in_set = true;
  crypto_rand((char *) verdict->set, sizeof(verdict->set));
  tor_free(set->celltrace);
  set->celltrace = tor_memdup(verdict, sizeof(*verdict));
  CONFLUX_FOR_EACH_LEG_BEGIN(set, leg) {
    ct_apply(leg->circ, verdict);
  } CONFLUX_FOR_EACH_LEG_END(leg);
}

/** tor is about to check a BEGIN or BEGIN_DIR, which conflux has put in order.
 * The first BEGIN decides, though a marker only once it is answered. */
void
celltrace_begin(circuit_t *circ, const relay_msg_t *msg)
{
  ct_marker.owner = NULL;
  if (msg->command != RELAY_COMMAND_BEGIN || !CIRCUIT_IS_ORCIRC(circ))
    return;
  ct_target_t target;
  ct_parse_begin(msg, &target);
  const bool is_marker = celltrace_is_marker(target.host);
  if (is_marker) {
    ct_marker.owner = ct_stream_owner(circ);
    ct_marker.stream_id = msg->stream_id;
  }
  if (!ct_is_undecided(circ))
    return;

  ct_verdict_t verdict = { .port = target.port };
  if (ct_config.mode == CT_STUDY) {
    /* The draw knows nothing of the host, and a marker is one like any other. */
    verdict.record = verdict.unlabelled = ct_study_draw();
  } else if (is_marker) {
    return;
  } else if (ct_config.mode == CT_TESTNET) {
    verdict.record = target.port &&
      ct_set_label(&verdict, target.host, strlen(target.host));
  }
  ct_decide(circ, &verdict);
}

/** <b>stream</b> has passed all of tor's checks, the exit policy included. The
 * first such stream of a drawn circuit gives it its label. */
void
celltrace_stream_accepted(const edge_connection_t *stream)
{
  circuit_t *circ = stream->on_circuit;
  if (!circ || !ct_is_unlabelled(circ))
    return;
  ct_verdict_t verdict = { .port = stream->base_.port };
  verdict.record = !ct_study_is_over();
  if (verdict.record)
    ct_study_label(&verdict, stream->base_.address);
  ct_decide(circ, &verdict);
}

/** Let the marker that <b>stream</b> asks for decide, if it is the first.
 * Return true if it was, and had the right token. */
static bool
ct_take_marker(const edge_connection_t *stream)
{
  if (ct_config.mode == CT_STUDY) {
    celltrace_stream_accepted(stream);
    return false;
  }
  if (!ct_is_undecided(stream->on_circuit))
    return false;
  ct_verdict_t verdict = { .port = stream->base_.port };
  verdict.record = ct_read_marker(stream->base_.address, &verdict);
  /* testnet records it anyway, under the next host: this one may hold most of
   * the token. */
  if (verdict.record || ct_config.mode != CT_TESTNET)
    ct_decide(stream->on_circuit, &verdict);
  return verdict.record;
}

/** Return a new list of the legs of <b>circ</b>'s set, or of <b>circ</b>. */
static smartlist_t *
ct_list_legs(circuit_t *circ)
{
  smartlist_t *legs = smartlist_new();
  if (!circ->conflux) {
    smartlist_add(legs, circ);
    return legs;
  }
  CONFLUX_FOR_EACH_LEG_BEGIN(circ->conflux, leg) {
    smartlist_add(legs, leg->circ);
  } CONFLUX_FOR_EACH_LEG_END(leg);
  return legs;
}

/** Send the pending cells of <b>circ</b>, or of its set. Return true if each
 * leg is being recorded, and a controller has been sent all of its cells. */
static bool
ct_flush_legs(circuit_t *circ)
{
  bool delivered = !circ->conflux || !circ->conflux->celltrace->leg_closed;
  smartlist_t *legs = ct_list_legs(circ);
  SMARTLIST_FOREACH_BEGIN(legs, circuit_t *, leg) {
    ct_record_t *rec = leg->celltrace;
    if (rec && !ct_is_held(rec)) {
      ct_flush(rec);
      delivered &= ct_has_intact_listener(&rec->audience);
    } else {
      delivered = false;
    }
  } SMARTLIST_FOREACH_END(leg);
  smartlist_free(legs);
  return delivered;
}

/** The client reports that the load on <b>circ</b> succeeded. End its traces,
 * and return the reply. Only a load marker with the right token makes a
 * verdict that is both recorded and uncommitted. */
static uint8_t
ct_commit_load(circuit_t *circ)
{
  ct_verdict_t *verdict = circ->conflux ? circ->conflux->celltrace :
    circ->celltrace ? circ->celltrace->verdict : NULL;
  if (!verdict || !verdict->record || !verdict->uncommitted)
    return CT_REPLY_REFUSED;

  /* The commit stands for the DESTROY that the client sends after the reply,
   * so that the trace ends as that of any other circuit does. */
  smartlist_t *legs = ct_list_legs(circ);
  SMARTLIST_FOREACH(legs, circuit_t *, leg,
      CELLTRACE(opaque_cell, leg, CELL_DIRECTION_OUT, CELL_DESTROY));
  const bool delivered = ct_flush_legs(circ);
  verdict->record = false; /* for a leg that links later */

  bool truncated = false;
  SMARTLIST_FOREACH_BEGIN(legs, circuit_t *, leg) {
    ct_record_t *rec = leg->celltrace;
    if (delivered) {
      rec->verdict->uncommitted = false;
      truncated |= rec->truncated;
    }
    celltrace_circuit_close(leg);
  } SMARTLIST_FOREACH_END(leg);
  smartlist_free(legs);

  if (!delivered)
    return CT_REPLY_NO_LISTENER;
  return truncated ? CT_REPLY_COMMITTED_TRUNCATED : CT_REPLY_COMMITTED;
}

/** Act on the marker that <b>stream</b> asks for, and return the reply. */
static uint8_t
ct_process_marker(const edge_connection_t *stream)
{
  const ct_marker_t kind = ct_get_marker_kind(stream->base_.address);
  const bool accepted = ct_take_marker(stream);
  if (kind == CT_MARKER_COMMIT)
    return ct_commit_load(stream->on_circuit);
  if (kind == CT_MARKER_PLAIN)
    return CT_REPLY_PLAIN;
  if (!accepted)
    return CT_REPLY_REFUSED;
  return ct_flush_legs(stream->on_circuit) ? CT_REPLY_RECORDING
                                           : CT_REPLY_NO_LISTENER;
}

/** tor has charged <b>stream</b> to its circuit's limit, and is about to look
 * its host up. If that is a marker, answer it, free it and return true. */
bool
celltrace_answer_begin(edge_connection_t *stream)
{
  if (!celltrace_is_marker(stream->base_.address))
    return false;
  const char reason = (char) ct_process_marker(stream);
  const bool recording = reason == CT_REPLY_RECORDING;
  relay_send_command_from_edge(stream->stream_id, stream->on_circuit,
      recording ? RELAY_COMMAND_CONNECTED : RELAY_COMMAND_END,
      &reason, recording ? 0 : 1, NULL);
  connection_free_(TO_CONN(stream));
  return true;
}

/** A circuit of our own has all its hops. */
void
celltrace_circuit_built(const origin_circuit_t *circ)
{
  const crypt_path_t *first = circ->cpath;
  if (ct_config.mode != CT_TESTNET || first->prev == first)
    return;
  char guard_key[CT_HEX_ID_SIZE], exit_key[CT_HEX_ID_SIZE];
  ct_send_pair(ct_hop_key(guard_key, first->rend_circ_nonce),
               ct_hop_key(exit_key, first->prev->rend_circ_nonce));
}
