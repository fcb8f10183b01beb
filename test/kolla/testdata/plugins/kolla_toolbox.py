# Stands in for Kolla's toolbox where no cloud runs. genconfig asks it one thing: the list of hypervisors, which is empty.
from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        if self._task.args["module_name"] != "openstack.cloud.resources":
            return {"failed": True, "msg": "the stand-in only lists resources"}
        return {"changed": False, "resources": []}
