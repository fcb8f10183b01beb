"""An Ansible callback for `refit import kolla`, which runs genconfig in check mode.

It records each file in place of copying it to a host, with what the task made it from.
Tasks run in forked workers, so each record is a JSON file in $REFIT_RECORDS.
"""

import base64
import functools
import hashlib
import json
import os
import re
import time
from collections.abc import Mapping

from ansible import context, template
from ansible.plugins.callback import CallbackBase
from ansible.plugins.loader import action_loader, lookup_loader

RENDERERS = ('template', 'merge_configs', 'merge_yaml')
EDITORS = ('blockinfile', 'lineinfile', 'replace', 'ini_file', 'assemble')
MAX_FILE_BYTES = int(os.environ['REFIT_MAX_FILE_BYTES'])

# Before 2.19, Ansible takes any string for a template.
trusted = getattr(template, 'trust_as_template', str)

# What the worker's task is rendering just now, for the copy action that it calls.
rendering = []
# For each path that first_found gave, all that it could have given.
candidates = {}


def short(name):
    return name.rsplit('.', 1)[-1]


def plain(value):
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, (set, tuple)) else str(value)


def record(kind, content, key=None):
    name = key or '%d-%d' % (time.monotonic_ns(), os.getpid())
    with open(path_of(name), 'w', encoding='utf-8') as out:
        json.dump({'time': time.monotonic_ns(), kind: content}, out, default=plain, ensure_ascii=False)


def path_of(key):
    return os.path.join(os.environ['REFIT_RECORDS'], hashlib.sha256(key.encode()).hexdigest())


def roles_of(task):
    """Lists the roles that a task runs in, outermost first."""
    roles, at = [], task
    while at is not None:
        role = getattr(at, '_role', None)
        if role is not None and role._role_path not in [r._role_path for r in roles]:
            roles.insert(0, role)
        at = getattr(at, '_parent', None)
    return roles


def play_of(task):
    return task._parent._play


def words(text):
    return set(re.findall(r'\w+', text) + re.findall(r'\w+\.value\b', text))


@functools.lru_cache(None)
def words_in(path):
    if not os.path.isfile(path):
        return set()
    with open(path, errors='replace') as file:
        return words(file.read())


def words_of_templates(paths, roles):
    """Gives the words of the templates, and of those in the roles that they name, as an include does."""
    others = [os.path.join(folder, name) for role in roles
              for folder, _, names in os.walk(os.path.join(role._role_path, 'templates')) for name in names]
    found, pending = set(), list(paths)
    while pending:
        found |= words_in(pending.pop())
        if found & {'include', 'import', 'extends'}:
            pending += [p for p in others if words(os.path.basename(p)) <= found]
            others = [p for p in others if p not in pending]
    return found


def lasting(value):
    """Leaves the times, inodes and messages out of what stat and find have registered."""
    if isinstance(value, list):
        return [lasting(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if 'inode' in value:
        return {k: v for k, v in value.items() if k in ('exists', 'path', 'isdir', 'isreg')}
    noise = ('msg', 'examined', 'skipped_paths', 'warnings', 'invocation') if 'changed' in value else ()
    return {k: lasting(v) for k, v in value.items() if k not in noise}


def reached(names, definitions):
    """Adds to the names those that their definitions lead to."""
    seen, pending = set(), set(names)
    while pending:
        name = pending.pop()
        seen.add(name)
        pending |= words(json.dumps(definitions.get(name), default=plain)) - seen
    return seen


def written_variables(task):
    """Gives the variables that the play and the task write, and those with the roles' own beneath them."""
    written, of_roles = dict(play_of(task).vars), {}
    for role in roles_of(task):
        of_roles.update(role._default_vars, **role._role_vars)
        written.update(role.vars, **role._role_params)
    written.update(task.get_vars())
    return written, dict(of_roles, **written)


def looping(task):
    """Gives the text of the task, or of the nearest include around it, that has a loop."""
    while task is not None and not getattr(task, 'loop', None):
        task = getattr(task, '_parent', None)
    return getattr(task, '_ds', None) or {}


def written_item(action, name, item, wanted, definitions):
    """Gives a loop's item as templates, so that it follows later edits, or None if only its value is known."""
    task = looping(action._task)
    loop = task.get('with_dict') or task.get('with_items') or task.get('loop')
    if 'with_dict' in task:
        if name + '.value' not in reached(wanted, definitions):
            return {'key': item['key']}
        expression = re.fullmatch(r'\s*{{((?:(?!{{).)*)}}\s*', str(loop), re.DOTALL)
        if expression and name not in reached(words(loop), definitions):  # or else it would be made of itself
            return {'key': item['key'], 'value': '{{ (%s)[%r] }}' % (expression[1].strip(), str(item['key']))}
    elif isinstance(loop, list) and isinstance(item, Mapping):
        return next((element for element in loop if action._templar.template(element) == item), None)
    return None


def variables(action, task_vars, wanted):
    """Gives the variables that only this task or this run has, as far as the wanted names lead to them.

    Those that Kolla's authors wrote are still templates. The others are values.
    """
    written, definitions = written_variables(action._task)
    values = dict(action._task._variable_manager._nonpersistent_fact_cache.get(task_vars['inventory_hostname'], {}))
    if 'ansible_parent_role_names' in task_vars:
        values['ansible_parent_role_names'] = task_vars['ansible_parent_role_names']
    name = looping(action._task).get('loop_control', {}).get('loop_var', 'item')
    if name in task_vars:
        written[name] = definitions[name] = written_item(action, name, task_vars[name], wanted, definitions)
        if written[name] is None:
            values[name] = task_vars[name]
    seen = reached(wanted, {k: v for k, v in definitions.items() if k not in values})
    return {
        'written': {k: v for k, v in written.items() if k in seen and k not in values},
        'values': {k: lasting(v) for k, v in values.items() if k in seen},
    }


def record_facts(task_vars):
    host = task_vars['inventory_hostname']
    if task_vars.get('ansible_facts') and not os.path.exists(path_of(host)):
        record('host', {'name': host, 'facts': task_vars['ansible_facts'], 'ansible': task_vars['ansible_version']}, host)


def record_timezone(action, task_vars):
    """Records the host's time zone, if this Kolla's container module passes it on as TZ."""
    host = task_vars['inventory_hostname']
    module = os.path.join(task_vars['playbook_dir'], 'module_utils', 'kolla_container_worker.py')
    if action._task.delegate_to or 'TZ' not in words_in(module) or os.path.exists(path_of(host + ' TZ')):
        return
    named = action._execute_module('ansible.legacy.slurp', {'src': '/etc/timezone'}, task_vars=task_vars)
    zone = base64.b64decode(named.get('content', '')).decode().strip()
    if not zone:
        link = action._execute_module('ansible.legacy.stat', {'path': '/etc/localtime'}, task_vars=task_vars)['stat']
        zone = link.get('lnk_target', '').partition('zoneinfo/')[2]
    record('timezone', {'host': host, 'name': zone or 'UTC'}, host + ' TZ')


def record_role(action, task_vars):
    """Records the containers that the task's role gives the host, once."""
    task, host, role = action._task, task_vars['inventory_hostname'], action._task._role
    if role is None or os.path.exists(path_of(host + role._role_path)):
        return
    own = dict(role._default_vars, **role._role_vars)
    name = '%s_services' % own.get('kolla_role_name', own.get('project_name'))
    if name not in own:
        return

    written, definitions = written_variables(task)

    def evaluate(expression):
        return action._templar.template(trusted('{{ %s }}' % expression))

    record('role', {
        'host': host,
        'path': role._role_path,
        'variable': name,
        'services': evaluate(name + ' | select_services_enabled_and_mapped_to_host'),
        'host_folder': evaluate('node_config_directory'),
        'container_folder': evaluate('container_config_directory'),
        'written': {k: written[k] for k in reached([name], definitions) if k in written and k not in task.vars},
    }, host + role._role_path)


def describe(action, task_vars, kind):
    """Says what a task makes its file from."""
    task, args = action._task, action._task.args
    roles = roles_of(task)
    origin = {'action': kind, 'roles': [role._role_path for role in roles], 'sources': [], 'no_log': bool(task.no_log)}
    wanted = set()
    if kind in ('merge_configs', 'merge_yaml'):
        origin['sources'] = args['sources'] if isinstance(args['sources'], list) else [args['sources']]
        origin['compact'] = not args.get('whitespace', True)
        origin['extend_lists'] = bool(args.get('extend_lists'))
    elif args.get('content') is not None:
        written = next((v for v in task._ds.values() if isinstance(v, Mapping) and 'content' in v), args)
        origin['action'], origin['text'] = 'content', str(written['content'])
        wanted = words(origin['text'])
    else:
        found = action._find_needle('templates' if kind == 'template' else 'files', args['src'])
        origin['sources'] = candidates.get(found, [found])
    if kind in RENDERERS:
        # Kolla's manual offers service_name to overrides that do not exist yet.
        wanted = words_of_templates(origin['sources'], roles) | {'service_name'}
    return dict(origin, **variables(action, task_vars, wanted))


def record_file(action, task_vars, destination, content, origin):
    task = action._task
    if task.delegate_to:
        return
    mode = task.args.get('mode')
    if len(content) > MAX_FILE_BYTES:
        content, origin = b'', {'too_large': True}
    record('file', dict(
        origin, host=task_vars['inventory_hostname'], destination=os.path.normpath(destination),
        mode='%04o' % mode if isinstance(mode, int) else mode or '', content=base64.b64encode(content).decode()))


def read(action, path):
    """Opens what is under Vault, as the copy action does."""
    with open(action._loader.get_real_file(path, decrypt=action._task.args.get('decrypt', True)), 'rb') as file:
        return file.read(MAX_FILE_BYTES + 1)


def copy(action, task_vars):
    args = action._task.args
    source, destination = args.get('src'), args['dest']
    if args.get('remote_src'):
        record_file(action, task_vars, destination, fetch(action, task_vars, source), {})
        return
    origin = rendering[-1] if rendering else describe(action, task_vars, 'copy')
    if args.get('content') is not None:
        content = args['content']
        text = json.dumps(content) if isinstance(content, (dict, list)) else str(content)
        record_file(action, task_vars, destination, text.encode(), origin)
        return
    found = action._find_needle('files', source)
    if not os.path.isdir(found):
        if destination.endswith('/'):
            destination += os.path.basename(found)
        record_file(action, task_vars, destination, read(action, found), origin)
        return
    base = found if source.endswith('/') else os.path.dirname(found)
    for folder, _, names in os.walk(found, followlinks=True):
        for path in (os.path.join(folder, name) for name in names):
            record_file(action, task_vars, os.path.join(destination, os.path.relpath(path, base)), read(action, path), dict(origin, sources=[path]))


def fetch(action, task_vars, path):
    result = action._execute_module('ansible.legacy.slurp', {'src': path}, task_vars=task_vars)
    if result.get('failed'):
        raise RuntimeError('%s, which Kolla makes on the host, cannot be read there; run genconfig first' % path)
    return base64.b64decode(result['content'])


def run_action(action, kind, run, tmp=None, task_vars=None):
    task = action._task
    record_facts(task_vars)
    if kind in RENDERERS + ('copy',):  # by then the role has made the groups that place its containers
        record_role(action, task_vars)
        record_timezone(action, task_vars)
    if kind == 'copy':
        copy(action, task_vars)
        return {'changed': False, 'invocation': {'module_args': {}}}
    if kind in RENDERERS:
        rendering.append(describe(action, task_vars, kind))
        try:
            return run(task_vars=task_vars)
        finally:
            rendering.pop()
    path = task.args.get('path') or task.args.get('dest')
    if path and str(path).startswith(str(action._templar.template(task_vars.get('node_config_directory', '\0'))) + '/'):
        if short(task.action) in EDITORS:
            record_file(action, task_vars, path, fetch(action, task_vars, path), {})
            return {'changed': False}
        if short(task.action) == 'file':  # a folder, which would cost a connection
            return {'changed': False}
    return run(task_vars=task_vars)


def run_first_found(lookup, run, terms, variables=None, **options):
    """Runs the lookup a second time without letting it find anything, to learn all that it would try."""
    result = run(terms, variables, **options)
    if not result or not result[0]:
        return result
    find, tried = lookup.find_file_in_search_path, []

    def miss(myvars, subdir, needle, **_):
        tried.append(find(myvars, subdir, needle, ignore_missing=True) or needle)

    lookup.find_file_in_search_path = miss
    try:
        run(terms, variables, **options)
    except Exception:  # that it found nothing
        pass
    finally:
        del lookup.find_file_in_search_path
    if result[0] in tried:
        candidates[str(result[0])] = [path for path in tried if os.path.isabs(path)]
    return result


def wrap(loader, change):
    get = loader.get

    def get_changed(name, *args, **options):
        plugin = get(name, *args, **options)
        if plugin is not None and not options.get('class_only'):
            change(plugin, short(name))
        return plugin

    loader.get = get_changed


def change_action(action, kind):
    action.run = functools.partial(run_action, action, kind, action.run)


def change_lookup(lookup, kind):
    if kind == 'first_found':
        lookup.run = functools.partial(run_first_found, lookup, lookup.run)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = 'stdout'
    CALLBACK_NAME = 'refit_record'

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        wrap(action_loader, change_action)
        wrap(lookup_loader, change_lookup)
        self.role = self.inventory = self.written_groups = None

    def v2_playbook_on_play_start(self, play):
        if self.inventory is None:
            self.inventory = play.get_variable_manager()._inventory
            self.written_groups = set(self.inventory.groups)

    def v2_playbook_on_stats(self, stats):
        options = context.CLIARGS
        record('partial', bool(options['subset'] or options['skip_tags'] or options['start_at_task'] or set(options['tags']) - {'all'}))
        record('groups', {name: hosts for name, hosts in self.inventory.get_groups_dict().items() if name not in self.written_groups})

    def v2_runner_on_start(self, host, task):
        roles = roles_of(task)
        if roles and roles[0]._role_path != self.role and short(task.action) in RENDERERS:
            self.role = roles[0]._role_path
            print('refit: role', os.path.basename(self.role), flush=True)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        # In check mode Kolla ignores some templates' errors, which would lose their files.
        if ignore_errors and short(result._task.action) not in RENDERERS + ('copy',):
            return
        outcome = result._result
        outcome = next((item for item in outcome.get('results', []) if item.get('failed') or item.get('unreachable')), outcome)
        record('failure', {'host': result._host.get_name(), 'task': result._task.get_name(), 'message': str(outcome.get('msg', ''))})

    v2_runner_on_unreachable = v2_runner_on_failed
